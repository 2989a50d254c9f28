//! Lets a reader pause a decoder: before it takes memory, and after some work.
//!
//! A server shares one budget of memory among its connections. The decoder knows what a message
//! will need, and the reader knows whether the budget has that much. So the decoder writes its need
//! into a [`Throttle`] and stops, and the reader grants it once there is room. An async reader
//! likewise caps the decompression in one poll, so that other tasks get their turn.

use bytes::Bytes;

use crate::format::Gather;
use crate::{Description, Name, Result};

/// What a parsed header takes for each variable, with its place in the message that is collected.
/// Names, dims and LoD offsets come on top.
pub const PARSED_VARIABLE_LEN: u64 = 512;

/// What a parsed header takes for each name asked for or metadata entry, beside its text.
pub const PARSED_TEXT_LEN: u64 = 192;

/// What a buffer takes beside its values.
const BUFFER_OVERHEAD_LEN: u64 = 192;

/// A decoder that is held back by its throttle returns `None` and leaves its input unconsumed. The
/// default throttle never holds it back.
#[derive(Clone, Copy, Debug)]
pub struct Throttle {
    /// The memory that the current message may take, if that is metered.
    granted_len: Option<u64>,
    /// What the message's header takes, as far as that is known.
    front_len: u64,
    /// What the rest of the message takes, once the header has told.
    rest_len: Option<u64>,
    /// How many more bytes may be decompressed.
    pub work_len: u64,
}

impl Default for Throttle {
    #[inline]
    fn default() -> Self {
        Self {
            granted_len: None,
            front_len: 0,
            rest_len: None,
            work_len: u64::MAX,
        }
    }
}

/// For a reader.
impl Throttle {
    /// Begins to meter a message, which may take nothing yet.
    pub fn start_metering(&mut self) {
        *self = Self {
            granted_len: Some(0),
            work_len: self.work_len,
            ..Self::default()
        };
    }

    /// Lets messages take what they need.
    pub fn stop_metering(&mut self) {
        *self = Self {
            work_len: self.work_len,
            ..Self::default()
        };
    }

    /// Lets the message take all that it has asked for so far.
    pub fn grant(&mut self) {
        self.granted_len = Some(self.needed_len());
    }

    /// All that the message has asked for so far.
    pub fn needed_len(&self) -> u64 {
        self.front_len.saturating_add(self.rest_len.unwrap_or(0))
    }

    /// Whether the message will ask for no more.
    pub fn is_final(&self) -> bool {
        self.rest_len.is_some()
    }

    /// Whether the decoder waits for a [`grant`](Self::grant).
    pub fn wants_memory(&self) -> bool {
        self.granted_len
            .is_some_and(|granted_len| granted_len < self.needed_len())
    }
}

/// For a decoder.
impl Throttle {
    /// Whether the decoder must ask before it takes memory.
    #[inline]
    pub fn is_metering(&self) -> bool {
        self.granted_len.is_some()
    }

    /// Counts `len` decompressed bytes against [`work_len`](Self::work_len).
    #[inline]
    pub fn spend_work(&mut self, len: u64) {
        self.work_len = self.work_len.saturating_sub(len);
    }

    /// Asks for the memory of the next part of a header, in two steps. First it asks for the part's
    /// `len` bytes. Once those have arrived, it asks for what `parsed_len` says that they become.
    /// Earlier parts of the header hold `held_len`.
    ///
    /// Returns what the header then holds in all, or `None` if the decoder must wait. The bytes are
    /// left for the caller to take.
    ///
    /// # Errors
    /// Fails if there is no memory to gather the bytes in.
    pub fn admit_header(
        &mut self,
        gather: &mut Gather,
        input: &mut Bytes,
        len: usize,
        held_len: u64,
        parsed_len: impl FnOnce(&[u8]) -> u64,
    ) -> Result<Option<u64>> {
        let gathered_len = held_len + len as u64;
        if !self.admits_front(gathered_len) {
            return Ok(None);
        }
        let Some(bytes) = gather.peek(input, len)? else {
            return Ok(None);
        };
        let total_len = gathered_len + parsed_len(bytes);
        Ok(self.admits_front(total_len).then_some(total_len))
    }

    /// Asks for `len` bytes in all for the header, and returns whether the decoder may go on.
    fn admits_front(&mut self, len: u64) -> bool {
        self.front_len = self.front_len.max(len);
        !self.wants_memory()
    }

    /// Asks for the values of `variables` and for `more_len`, which is all that the message still
    /// needs. Returns whether the decoder may go on.
    pub fn admits_rest(&mut self, variables: &[(Name, Description)], more_len: u64) -> bool {
        let mut len = more_len;
        for (_, description) in variables {
            len = len.saturating_add(description.byte_len() + BUFFER_OVERHEAD_LEN);
        }
        self.rest_len = Some(len);
        !self.wants_memory()
    }
}
