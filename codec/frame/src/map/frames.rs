//! Finds the frames of a source, one after another.

use varwire_core::format::Cursor;
use varwire_core::memory::try_reserve;
use varwire_core::throttle::Throttle;
use varwire_core::{Limits, Result};

use super::lazy::Lazy;
use super::{Fetch, Map, check_exists, fetch_new, places};
use crate::contents::Contents;
use crate::front::FrontReader;
use crate::seal::{Locator, Seal};
use crate::section::Encoding;

/// Goes through the frames of one source.
///
/// The header does not say how long a compressed frame is. If the frame is sealed, the locator at
/// its end does, so such frames are found backwards from the end of the source. Any other frame is
/// scanned forwards, which reads the header of each chunk.
#[derive(Debug)]
pub struct Frames {
    limits: Limits,
    /// Where the next frame begins.
    position: u64,
    /// The sealed frames that the source ends with, the last one first. They are looked for when
    /// the first is needed.
    located: Option<Vec<Located>>,
}

/// A frame as its locator describes it.
#[derive(Clone, Copy, Debug)]
struct Located {
    start: u64,
    end: u64,
    header_crc: u32,
}

impl Frames {
    /// Begins at the start of a source.
    pub fn new(limits: Limits) -> Self {
        Self {
            limits,
            position: 0,
            located: None,
        }
    }

    /// Whether `source` has no further frame.
    pub fn is_at_end(&self, source: &dyn Fetch) -> bool {
        self.position == source.byte_len()
    }

    /// The map of the next frame.
    ///
    /// # Errors
    /// Fails if there is none, if its header is invalid or over a limit, or if it is not all there.
    pub fn next_map(&mut self, source: &dyn Fetch) -> Result<Map> {
        let mut contents = Contents::default();
        let body_start = self.read_front(source, &mut contents)?;
        let sections = contents.sections()?;
        let seal_len = Seal::encoded_len(contents.block_count());

        let mut encodings = sections.iter().map(|section| section.encoding);
        let mut end = None;
        if contents.is_sealed && encodings.any(|encoding| encoding == Encoding::Chunks) {
            end = self
                .locate(source, &contents)?
                .filter(|&end| end >= body_start.saturating_add(seal_len));
        }

        let mut places = Lazy::unknown();
        let end = match end {
            Some(end) => end,
            None => {
                let scan = places::scan(source, &contents, &sections, body_start)?;
                if contents.is_sealed {
                    check_exists(source, scan.end, seal_len)?;
                    scan.end + seal_len
                } else {
                    places = Lazy::known(scan.places);
                    scan.end
                }
            }
        };

        self.position = end;
        Ok(Map {
            contents,
            sections,
            body: body_start..end,
            places,
        })
    }

    /// Reads the prefix and the header into `contents`, and returns where they end.
    fn read_front(&self, source: &dyn Fetch, contents: &mut Contents) -> Result<u64> {
        let mut front = FrontReader::default();
        let mut throttle = Throttle::default();
        let mut position = self.position;
        loop {
            let len = front.missing_len().min(source.byte_len() - position);
            if len == 0 {
                return Err(front.truncated().at(position));
            }
            let mut bytes = fetch_new(source, position, len)?.to_bytes();
            let mut input = Cursor::new(&mut bytes, position);
            let seeds = front.read(&mut input, &self.limits, &mut throttle, contents)?;
            position += len;
            if seeds.is_some() {
                return Ok(position);
            }
        }
    }

    /// Where the sealed frame with these `contents` ends, if the locators lead back to it.
    fn locate(&mut self, source: &dyn Fetch, contents: &Contents) -> Result<Option<u64>> {
        let located = match &mut self.located {
            Some(located) => located,
            None => self.located.insert(walk_back(source, self.position)?),
        };
        while let Some(frame) = located.pop_if(|frame| frame.start <= contents.frame_start) {
            if frame.start == contents.frame_start && frame.header_crc == contents.header_crc {
                return Ok(Some(frame.end));
            }
        }
        Ok(None)
    }
}

/// Follows the locators from the end of `source`, until it reaches `first_start` or bytes that are
/// no locator. Those belong to a frame that is unsealed or damaged, which a scan will tell.
fn walk_back(source: &dyn Fetch, first_start: u64) -> Result<Vec<Located>> {
    let mut located = Vec::new();
    let mut end = source.byte_len();
    while end >= first_start + Locator::LEN as u64 {
        let offset = end - Locator::LEN as u64;
        let mut bytes = [0; Locator::LEN];
        source.fetch(offset, &mut bytes)?;
        let Ok(locator) = Locator::decode(&bytes, offset) else {
            break;
        };
        if !(Locator::LEN as u64..=end).contains(&locator.frame_len) {
            break;
        }

        let start = end - locator.frame_len;
        try_reserve(&mut located, 1)?;
        located.push(Located {
            start,
            end,
            header_crc: locator.header_crc,
        });
        end = start;
    }
    Ok(located)
}
