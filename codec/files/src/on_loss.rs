//! The choice between losing data and failing.

/// What to do when going on would lose data, as writing row ids to safetensors would.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum OnLoss {
    /// Fail, and say what would be lost.
    Refuse,
    /// Go on, and say what was lost.
    Drop,
}
