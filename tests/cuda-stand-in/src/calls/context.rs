//! Calls about the driver itself, its devices and their contexts.

use std::ffi::{CStr, c_char};

use super::call;
use crate::driver::DEVICE_COUNT;
use crate::status::{self, INVALID_VALUE, SUCCESS, Status};

const CU_DEVICE_ATTRIBUTE_VIRTUAL_MEMORY_MANAGEMENT_SUPPORTED: u32 = 102;
const CU_DEVICE_ATTRIBUTE_MEMORY_POOLS_SUPPORTED: u32 = 115;

/// The handle of the first device's context. Those of the others follow it.
const FIRST_CONTEXT: usize = 0xC0;

const DEVICE_NAME: &[u8; 20] = b"stand-in, not a GPU\0";

/// The device to which a context belongs.
pub(super) fn device_of(context: usize) -> usize {
    context - FIRST_CONTEXT
}

#[unsafe(no_mangle)]
extern "C" fn cuInit(_flags: u32) -> Status {
    call("cuInit", |_| Ok(()))
}

/// This and `cuGetErrorString` are not counted and never made to fail, so that an injected failure
/// can be described.
#[unsafe(no_mangle)]
extern "C" fn cuGetErrorName(status: Status, name: &mut *const c_char) -> Status {
    answer_with(status::name(status), name)
}

#[unsafe(no_mangle)]
extern "C" fn cuGetErrorString(status: Status, text: &mut *const c_char) -> Status {
    let explanation = status::name(status).and(Some(c"an error of the stand-in"));
    answer_with(explanation, text)
}

/// For a status that it does not know, CUDA fails and gives a null pointer.
fn answer_with(text: Option<&'static CStr>, answer: &mut *const c_char) -> Status {
    let Some(text) = text else {
        *answer = std::ptr::null();
        return INVALID_VALUE;
    };
    *answer = text.as_ptr();
    SUCCESS
}

#[unsafe(no_mangle)]
extern "C" fn cuDeviceGetCount(count: &mut i32) -> Status {
    call("cuDeviceGetCount", |_| {
        *count = DEVICE_COUNT as i32;
        Ok(())
    })
}

#[unsafe(no_mangle)]
extern "C" fn cuDeviceGet(device: &mut i32, ordinal: i32) -> Status {
    call("cuDeviceGet", |driver| {
        let exists = (0..DEVICE_COUNT as i32).contains(&ordinal);
        driver.require(exists, "there is no such device")?;
        *device = ordinal;
        Ok(())
    })
}

#[unsafe(no_mangle)]
extern "C" fn cuDeviceGetName(
    name: &mut [u8; DEVICE_NAME.len()],
    _max_len: i32,
    _device: i32,
) -> Status {
    call("cuDeviceGetName", |_| {
        *name = *DEVICE_NAME;
        Ok(())
    })
}

#[unsafe(no_mangle)]
extern "C" fn cuDeviceGetAttribute(value: &mut i32, attribute: u32, _device: i32) -> Status {
    call("cuDeviceGetAttribute", |driver| {
        let is_supported = match attribute {
            CU_DEVICE_ATTRIBUTE_VIRTUAL_MEMORY_MANAGEMENT_SUPPORTED => true,
            CU_DEVICE_ATTRIBUTE_MEMORY_POOLS_SUPPORTED => !driver.settings.lacks_memory_pools,
            _ => return Err(INVALID_VALUE),
        };
        *value = i32::from(is_supported);
        Ok(())
    })
}

#[unsafe(no_mangle)]
extern "C" fn cuDevicePrimaryCtxRetain(context: &mut usize, device: i32) -> Status {
    call("cuDevicePrimaryCtxRetain", |driver| {
        driver.retained[device as usize] += 1;
        *context = FIRST_CONTEXT + device as usize;
        Ok(())
    })
}

#[unsafe(no_mangle)]
extern "C" fn cuDevicePrimaryCtxRelease_v2(device: i32) -> Status {
    call("cuDevicePrimaryCtxRelease_v2", |driver| {
        let device = device as usize;
        driver.require(driver.retained[device] > 0, "the context is not retained")?;
        driver.retained[device] -= 1;
        Ok(())
    })
}

#[unsafe(no_mangle)]
extern "C" fn cuCtxPushCurrent_v2(context: usize) -> Status {
    call("cuCtxPushCurrent_v2", |driver| {
        let device = device_of(context);
        driver.require(driver.retained[device] > 0, "the context was released")?;
        driver.thread().contexts.push(device);
        Ok(())
    })
}

#[unsafe(no_mangle)]
extern "C" fn cuCtxPopCurrent_v2(context: &mut usize) -> Status {
    call("cuCtxPopCurrent_v2", |driver| {
        *context = FIRST_CONTEXT + driver.current_device()?;
        driver.thread().contexts.pop();
        Ok(())
    })
}
