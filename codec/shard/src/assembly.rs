//! Puts a global tensor together a window at a time, from shards that need not be in memory.

use varwire_core::memory::try_zeroed;
use varwire_core::{Buffer, Description, ErrorKind, Result};

use crate::cells::{Cell, Cells, Required, Term};
use crate::partial::Partials;
use crate::reduce::reduce;
use crate::selection::window_at;

/// Puts a global tensor together a window of bytes at a time.
///
/// It knows only the descriptions of the shards, and asks the caller for the values that a window
/// needs. The windows can be read in any order, and on several threads.
///
/// ```
/// use varwire_core::{Mesh, Placement, Sharding, Variable};
/// use varwire_shard::{Assembly, shard_all};
///
/// let tensor = Variable::dense(&[2, 4], b"abcdefgh".to_vec())?;
/// let by_columns = Sharding::new(Mesh::of_shape(&[2])?, &[Placement::shard(1)])?;
/// let shards = shard_all(&tensor, &by_columns)?;
///
/// let assembly = Assembly::new(shards.iter().map(Variable::description))?;
/// let mut window = [0; 4];
/// assembly.read(1, &mut window, |index, offset, out| {
///     out.copy_from_slice(&shards[index].bytes()[offset as usize..][..out.len()]);
///     Ok(())
/// })?;
/// assert_eq!(&window, b"bcde");
/// # Ok::<(), varwire_core::Error>(())
/// ```
#[derive(Clone, Debug)]
pub struct Assembly {
    cells: Cells,
}

impl Assembly {
    /// The assembly of these shards, which may come in any order. It needs only one of each set of
    /// replicas, and no shard that is without elements.
    ///
    /// # Errors
    /// Fails as [`assemble_distinct`](crate::assemble_distinct) does, except that replicas are
    /// compared only when they are read.
    pub fn new<'a>(shards: impl IntoIterator<Item = &'a Description>) -> Result<Self> {
        let shards: Vec<&Description> = shards.into_iter().collect();
        let cells = Cells::new(&shards, Required::OneReplica)?;
        Ok(Self { cells })
    }

    /// The global tensor.
    pub fn description(&self) -> &Description {
        &self.cells.global
    }

    /// How many buffers of up to a window's size [`read`](Self::read) holds at once. The window is
    /// one of them, so this is at least 1.
    #[doc(hidden)]
    pub fn buffer_count(&self) -> u64 {
        let cells = &self.cells.list;
        let mut terms = cells.iter().flat_map(|cell| &cell.terms);
        let has_replicas = terms.any(|term| !term.others.is_empty());
        let term_count = cells.first().map_or(1, |cell| cell.terms.len() as u64);

        let mut count = 1;
        if cells.len() > 1 {
            // A shard's bytes, before they are scattered over the window.
            count += 1;
        }
        if term_count > 1 {
            // Every term, and beside them either a replica to compare or their result.
            count += term_count + 1;
        } else if has_replicas {
            count += 1;
        }
        count
    }

    /// Fills `window` with the global tensor's bytes from `start`. It can begin and end anywhere.
    ///
    /// `read_shard(index, offset, out)` must fill `out` with values from the byte `offset` on, of
    /// the shard at `index` in the list that [`new`](Self::new) was given. It is called at most once
    /// for each shard. Where it can, it gets memory of `window` itself as `out`.
    ///
    /// # Errors
    /// Fails if the window reaches past the end of the tensor, if two replicas differ in it, if
    /// `read_shard` fails, or if memory runs out. The window may then be partly written.
    pub fn read(
        &self,
        start: u64,
        window: &mut [u8],
        read_shard: impl FnMut(usize, u64, &mut [u8]) -> Result<()>,
    ) -> Result<()> {
        let window_range = window_at(start, window.len());
        if window_range.end > self.description().byte_len() {
            return Err(ErrorKind::Misuse("the window reaches past the end of the tensor").into());
        }

        let mut reader = CellReader {
            partials: &self.cells.partials,
            read_shard,
        };
        for cell in &self.cells.list {
            let range = cell.selection.part_range(window_range.clone());
            if range.is_empty() {
                continue;
            }
            if let Some(span) = cell.selection.single_span(start, &range) {
                reader.read_cell(cell, range.start, &mut window[span])?;
            } else {
                let mut part = try_zeroed(range.end - range.start)?;
                reader.read_cell(cell, range.start, &mut part)?;
                cell.selection.scatter(&part, start, window);
            }
        }
        Ok(())
    }
}

/// Reads the values of cells through the caller's function.
struct CellReader<'a, F> {
    partials: &'a Partials,
    read_shard: F,
}

impl<F: FnMut(usize, u64, &mut [u8]) -> Result<()>> CellReader<'_, F> {
    /// Fills `out` with the cell's bytes from `offset`, with its terms reduced.
    fn read_cell(&mut self, cell: &Cell, offset: u64, out: &mut [u8]) -> Result<()> {
        if let [only_term] = &cell.terms[..] {
            return self.read_term(only_term, offset, out);
        }

        // Only whole elements can be reduced.
        let element_len = self.partials.dtype.element_len() as u64;
        let start = offset - offset % element_len;
        let end = (offset + out.len() as u64).next_multiple_of(element_len);

        let mut terms = Vec::new();
        for term in &cell.terms {
            let mut values = Buffer::zeroed(end - start)?;
            self.read_term(term, start, values.make_mut()?)?;
            terms.push(values);
        }
        let reduced = reduce(self.partials, &Vec::from_iter(&terms))?;
        out.copy_from_slice(&reduced[(offset - start) as usize..][..out.len()]);
        Ok(())
    }

    /// Fills `out` with the term's bytes from `offset`, which all its replicas must agree on.
    fn read_term(&mut self, term: &Term, offset: u64, out: &mut [u8]) -> Result<()> {
        (self.read_shard)(term.first.index, offset, out)?;
        if term.others.is_empty() {
            return Ok(());
        }

        let mut replica = try_zeroed(out.len() as u64)?;
        for &other in &term.others {
            (self.read_shard)(other.index, offset, &mut replica)?;
            if replica != out {
                return Err(term.differs_in(other));
            }
        }
        Ok(())
    }
}
