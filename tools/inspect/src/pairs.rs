//! Reads two tensors side by side, so that they can be compared in little memory.

use varwire::Result;
use varwire::files::Tensor;

/// This is a whole number of elements of every dtype, and of a frame's blocks.
const WINDOW_LEN: u64 = 3 << 20;

/// Gives `visit` each window of both tensors' values, after the offset where it starts. The tensors
/// must be equally long.
pub fn for_each_window(
    a: &Tensor,
    b: &Tensor,
    mut visit: impl FnMut(u64, &[u8], &[u8]) -> varwire::Result<()>,
) -> Result<()> {
    debug_assert_eq!(a.byte_len(), b.byte_len());
    let mut a_window = vec![0; a.byte_len().min(WINDOW_LEN) as usize];
    let mut b_window = a_window.clone();

    for start in (0..a.byte_len()).step_by(WINDOW_LEN as usize) {
        let len = (a.byte_len() - start).min(WINDOW_LEN) as usize;
        a.read_at(start, &mut a_window[..len])?;
        b.read_at(start, &mut b_window[..len])?;
        visit(start, &a_window[..len], &b_window[..len])?;
    }
    a.check_end()?;
    b.check_end()
}

pub fn have_same_values(a: &Tensor, b: &Tensor) -> Result<bool> {
    let mut are_same = a.byte_len() == b.byte_len();
    if are_same {
        for_each_window(a, b, |_, a_bytes, b_bytes| {
            are_same &= a_bytes == b_bytes;
            Ok(())
        })?;
    }
    Ok(are_same)
}
