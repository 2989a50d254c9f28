//! The staging suite. `cargo test` runs it on host memory and on the stand-in driver, and the
//! `gpu-check` binary runs it on real GPUs.
//!
//! Each test is a function that is given every device, whose ordinals must count from 0. It fails
//! by returning an error or by panicking.
#![allow(
    clippy::missing_errors_doc,
    clippy::missing_panics_doc,
    reason = "any error or panic here means that a test has failed"
)]

pub mod broadcast;
pub mod coexistence;
pub mod decoding;
pub mod encoding;
pub mod files;
pub mod fixtures;
pub mod foreign;
pub mod framework;
pub mod kernels;
pub mod patches;
pub mod pool;
mod preloaded;
pub mod rows;
pub mod tasks;
pub mod unpacking;
pub mod weights;
mod wire;

use varwire::Result;
use varwire::staging::{Cuda, Device};

/// One test of the suite.
pub struct Case<D> {
    /// The name of its function.
    pub name: &'static str,
    /// Runs it on these devices.
    pub run: fn(&[D]) -> Result<()>,
}

/// Makes a [`Case`] of each function.
macro_rules! cases {
    ($($module:ident::$name:ident,)*) => {
        vec![$(Case { name: stringify!($name), run: $module::$name }),*]
    };
}

/// The tests for any kind of device.
pub fn cases<D: Device>() -> Vec<Case<D>> {
    cases![
        encoding::encoding_gives_the_bytes_of_the_host,
        encoding::an_encoder_can_be_taken_back_and_used_again,
        decoding::decoding_gives_the_values_of_the_host,
        decoding::a_message_that_ends_with_its_input_comes_from_finish,
        decoding::lent_memory_is_filled_in_place,
        decoding::only_verified_variables_are_read,
        decoding::only_verified_variables_are_yielded_from_pushed_input,
        pool::keeping_every_piece_times_out_and_loses_nothing,
        pool::abandoned_transfers_give_their_slots_back,
        pool::paused_peers_hold_no_slot,
        pool::threads_share_one_pool,
        broadcast::every_target_gets_the_variable,
        broadcast::a_bad_broadcast_changes_nothing,
        broadcast::fused_variables_arrive_aligned_in_one_buffer,
        broadcast::a_fused_broadcast_may_go_through_nccl,
        kernels::checksums_from_a_device_are_those_of_the_host,
        kernels::what_a_device_compresses_the_host_decodes,
        kernels::each_float_shrinks_on_a_device,
        kernels::the_host_compresses_what_a_device_is_not_asked_to,
        kernels::small_tensors_are_gathered,
        kernels::values_in_several_places_are_compressed_where_they_are,
        kernels::a_device_checks_what_it_receives,
        kernels::a_device_refuses_damage_as_the_host_does,
        kernels::a_seal_still_refuses_halves_of_two_frames,
        unpacking::a_device_decodes_what_the_host_compresses,
        unpacking::a_device_decodes_a_frame_that_arrives_in_any_pieces,
        unpacking::the_host_decodes_what_a_device_cannot,
        unpacking::a_device_refuses_a_damaged_chunk_as_the_host_does,
        unpacking::an_invalid_payload_under_a_valid_checksum_is_refused,
        unpacking::a_frame_that_ends_inside_a_chunk_is_truncated,
        unpacking::small_tensors_are_scattered,
        unpacking::a_file_stays_compressed_until_it_is_on_a_device,
        unpacking::a_device_refuses_a_file_made_of_two,
        patches::a_device_makes_the_patches_of_the_host,
        patches::an_update_is_checked_and_then_stored_in_place,
        patches::a_wrong_base_or_result_changes_nothing_on_a_device,
        patches::tensors_at_one_address_are_changed_once,
        files::a_saved_file_has_the_bytes_of_the_host,
        files::a_loaded_file_has_the_values_of_the_host,
        files::targets_on_several_devices_are_filled_in_place,
        files::a_wrong_target_changes_nothing,
        files::a_damaged_value_never_reaches_a_device,
        files::a_save_that_runs_out_of_slots_leaves_no_file,
        tasks::tasks_on_one_thread_share_one_slot,
        tasks::a_collector_that_is_left_waiting_holds_no_slot,
        tasks::dropped_futures_lose_nothing,
        tasks::a_task_gets_only_verified_variables,
        tasks::a_task_that_ran_out_of_slots_can_try_again,
    ]
}

/// Those tests, and the ones for CUDA alone.
pub fn cuda_cases() -> Vec<Case<Cuda>> {
    let mut all = cases();
    all.extend(cases![
        foreign::a_late_producer_is_waited_for,
        foreign::the_default_streams_are_waited_for,
        foreign::a_wrong_pointer_or_size_is_refused,
        foreign::a_tensor_from_a_memory_pool_can_be_borrowed,
        foreign::a_tensor_may_span_several_mapped_parts,
        foreign::a_tensor_that_runs_into_a_hole_is_refused,
        coexistence::allocating_and_freeing_do_not_wait_for_the_application,
        coexistence::running_out_of_memory_leaves_the_device_usable,
        coexistence::a_careless_allocation_breaks_a_capture,
        coexistence::staging_does_not_break_a_capture,
        coexistence::a_capturing_stream_is_refused_as_a_producer,
    ]);
    all
}

/// Asserts that a result is an error whose kind matches a pattern.
#[macro_export]
macro_rules! assert_fails {
    ($result:expr, $kind:pat) => {{
        use varwire::ErrorKind::*;
        let error = $result.err().expect("it succeeded");
        assert!(matches!(error.kind(), $kind), "{error}");
    }};
}
