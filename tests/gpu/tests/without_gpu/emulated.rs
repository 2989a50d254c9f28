//! The stand-in with kernels, which it runs in the emulator.

use std::process::Command;
use std::sync::Arc;

use varwire::frame::{self, Compression, EncodeOptions};
use varwire::patch::Outcome;
use varwire::staging::{Cuda, Device, Producer};
use varwire::{DType, Decoder, Description, Encoder, Message, Result, Scope, Variable};
use varwire_cuda_stand_in::{Report, Settings, StandIn};
use varwire_gpu_check::fixtures::{FIRST, download, drain, frame_of, receive_frame, tensor};
use varwire_gpu_check::framework::Framework;
use varwire_gpu_check::kernels::{self, compressible, compressing, encode, everything};
use varwire_gpu_check::patches::version_of;
use varwire_gpu_check::{cuda_cases, unpacking, weights};

use crate::faults::fail_each_call;

fn with_kernels() -> Settings {
    Settings {
        has_kernels: true,
        ..Settings::default()
    }
}

fn emulated(work: impl FnOnce(&[Cuda]) -> Result<()>) -> Report {
    let stand_in = StandIn::start(with_kernels());
    let devices = Cuda::all().unwrap();
    assert!(devices[0].has_kernels());
    work(&devices).unwrap();
    drop(devices);
    stand_in.finish()
}

#[test]
#[ignore = "needs g++"]
fn the_suite_passes_with_kernels() {
    for case in cuda_cases() {
        // This case misuses the driver on purpose.
        if case.name != "a_careless_allocation_breaks_a_capture" {
            println!("{}", case.name);
            emulated(case.run);
        }
    }
}

#[test]
#[ignore = "needs g++"]
fn kernels_can_be_turned_off() {
    let report = emulated(|devices| {
        let devices = [devices[0].clone().without_kernels()];
        kernels::what_a_device_compresses_the_host_decodes(&devices)
    });
    assert_eq!(report.launch_count, 0);
}

#[test]
#[ignore = "needs g++"]
fn a_thousand_tensors_cross_in_one_copy() {
    let report = emulated(kernels::small_tensors_are_gathered);

    // The 1,100 take two slots, each with a kernel for checksums and one that gathers.
    let [_, download_count, _] = report.copy_counts;
    assert_eq!(download_count, 2);
    assert_eq!(report.launch_count, 4);
}

#[test]
#[ignore = "needs g++"]
fn a_thousand_tensors_arrive_in_one_copy() {
    let report = emulated(unpacking::small_tensors_are_scattered);
    let [upload_count, _, _] = report.copy_counts;
    assert_eq!(upload_count, 2);
}

#[test]
#[ignore = "needs g++"]
fn the_code_of_the_gpu_rows_runs_with_kernels() {
    emulated(crate::run_the_rows);
}

/// Makes a patch on a device and applies it there. Only the two versions are uploaded whole.
fn patch_on_a_device(device: &Cuda, len: u64) -> Result<()> {
    let staging = compressing(std::slice::from_ref(device), 8192)?;
    let scope_of = |version| -> Result<Scope<_>> {
        let tensor = staging.upload(&version_of(DType::BF16, len, version)?, FIRST)?;
        Ok(Scope::from_iter([("w", tensor)]))
    };
    let live = scope_of(0)?;
    let update = download(&staging, &staging.diff(&live, &scope_of(1)?)?)?;

    staging.check(&live, &update)?.commit()?;

    assert_eq!(
        staging.check(&live, &update)?.outcomes()[0].1,
        Outcome::AlreadyNew
    );
    Ok(())
}

#[test]
#[ignore = "needs g++"]
fn only_the_changes_of_a_patch_cross_the_bus() {
    let report = emulated(|devices| patch_on_a_device(&devices[0], 99_700));

    // A list of 100 changes comes to the host when it is made, and goes both ways when it is checked.
    assert_eq!(report.copied_lens, [2 * 99_700 + 800, 2 * 800, 0]);
}

#[test]
#[ignore = "needs g++"]
fn an_error_at_any_call_of_a_patch_is_reported() {
    fail_each_call(with_kernels(), || patch_on_a_device(&Cuda::new(0)?, 2000));
}

#[test]
#[ignore = "needs g++"]
fn borrowed_values_at_any_alignment_are_checksummed_and_compressed() {
    emulated(|devices| {
        let staging = compressing(devices, 1 << 20)?;
        let whole = compressible(DType::U8, 40_000)?;
        let framework = Arc::new(Framework::new(whole.bytes()));
        framework.upload();
        framework.wait();

        for offset in 1..=16 {
            let description = Description::new(DType::BF16, &[15_000 + offset])?;
            let len = description.byte_len();
            #[allow(unsafe_code)]
            // SAFETY: the range lies in the framework's tensor, which its clone keeps allocated.
            let values = unsafe {
                devices[0].borrow(
                    framework.address + offset,
                    len,
                    Producer::Finished,
                    framework.clone(),
                )
            }?;
            let bytes = whole
                .storage()
                .slice(offset as usize..(offset + len) as usize);
            let sent = Message::new("m").with("w", Variable::new(description.clone(), bytes)?)?;
            let placed = Message::from(sent.envelope().clone())
                .with("w", Variable::new(description, values)?)?;

            let raw = drain(staging.encode(&placed, frame::Encoder::new())?)?;
            assert!(raw == frame_of(&sent)?, "the bytes differ");
            let encoder = frame::Encoder::with_compression(Compression::Auto);
            let compressed = drain(staging.encode(&placed, encoder)?)?;
            assert_eq!(frame::Decoder::new().decode(compressed.into())?, sent);
        }
        Ok(())
    });
}

#[test]
#[ignore = "needs g++"]
fn an_error_at_any_call_with_kernels_is_reported() {
    let weights = weights::made_up(64 << 10).unwrap();
    fail_each_call(with_kernels(), || {
        let staging = compressing(&[Cuda::new(0)?], 8192)?;
        let sent = Message::new("m")
            .with("w", compressible(DType::BF16, 12_000)?)?
            .with("b", tensor(&[3], 2)?)?;
        let options = EncodeOptions::default()
            .with_compression(Compression::Auto)
            .with_chunk_len(1024);

        let (bytes, _) = encode(&staging, &sent, options)?;

        assert!(frame::Decoder::new().decode(bytes.into())? == sent);

        let long = Message::new("m").with("w", tensor(&[16_384], 1)?)?;
        let roomy = compressing(&[staging.device(0)?.clone()], 1 << 16)?;
        receive_frame(&roomy, 0, frame_of(&long)?)?;

        let chunked = Message::new("m").with("w", weights.clone())?;
        let mut encoder = frame::Encoder::with_options(options.with_chunk_len(32 << 10));
        receive_frame(
            &compressing(&[staging.device(0)?.clone()], 30_000)?,
            0,
            encoder.encode(&chunked)?.into_bytes()?,
        )?;
        Ok(())
    });
}

#[test]
#[ignore = "needs g++ and Python"]
fn the_reference_reader_decodes_what_the_kernels_make() {
    emulated(|devices| {
        let folder = tempfile::tempdir()?;
        let staging = compressing(devices, 1 << 20)?;
        let sent = everything()?;
        let options = EncodeOptions::default()
            .with_compression(Compression::Auto)
            .with_sealed(true);
        let path = folder.path().join("frame.vwf");
        std::fs::write(&path, encode(&staging, &sent, options)?.0)?;

        let script = concat!(
            env!("CARGO_MANIFEST_DIR"),
            "/../../format-spec/reference/read_frame.py"
        );
        let output = Command::new("python3")
            .args(["-B", script])
            .arg(path)
            .output()?;

        assert!(output.status.success(), "{output:?}");
        let report: serde_json::Value = serde_json::from_slice(&output.stdout).unwrap();
        for (index, (name, variable)) in sent.variables().iter().enumerate() {
            let expected = format!("{:08x}", crc32fast::hash(variable.bytes()));
            assert_eq!(
                report["messages"][0]["variables"][index]["crc32"], expected,
                "{name}"
            );
        }
        Ok(())
    });
}

#[test]
#[ignore = "needs g++"]
fn the_host_takes_over_when_a_device_has_no_memory_to_spare() {
    let stand_in = StandIn::start(Settings {
        max_allocation_len: Some(1 << 19),
        ..with_kernels()
    });
    let check = || {
        let staging = compressing(&[Cuda::new(0)?], 1 << 20)?;
        let sent = everything()?;
        for compression in [Compression::None, Compression::Auto] {
            let options = EncodeOptions::default().with_compression(compression);
            let (bytes, work) = encode(&staging, &sent, options)?;

            assert!(
                bytes
                    == frame::Encoder::with_options(options)
                        .encode(&sent)?
                        .into_bytes()?
            );
            assert_eq!(work.checksummed_on_device + work.compressed_on_device, 0);
        }

        let sent = Message::new("m").with("w", weights::made_up(100_000)?)?;
        let mut bytes = frame::Encoder::with_compression(Compression::Auto)
            .encode(&sent)?
            .into_bytes()?;
        let mut collector = staging.collector(0)?;
        let received = collector.next_message(&mut frame::Decoder::new(), &mut bytes)?;
        assert!(download(&staging, &received.unwrap())? == sent);
        assert_eq!(collector.work().left_to_host, 100_000);
        Ok::<(), varwire::Error>(())
    };
    check().unwrap();
    stand_in.finish();
}
