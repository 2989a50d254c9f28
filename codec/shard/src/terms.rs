//! Buffers the terms of a partial sum until all of a region's have come.

use std::collections::HashMap;

use varwire_core::{Buffer, Result};

use crate::grid::Grid;
use crate::reduce::reduce;

/// The buffered terms of each region that still lacks some. The key is the source's cell, which is
/// the same for all the ranks that hold a term of the same elements.
#[derive(Debug, Default)]
pub(crate) struct Terms(HashMap<u64, Vec<Term>>);

/// One rank's contribution to a region.
#[derive(Debug)]
struct Term {
    /// Its place in the order in which the terms are reduced.
    index: usize,
    values: Buffer,
}

impl Terms {
    /// Buffers the term that the rank `source` of `grid` has sent or, if it is the last, returns them
    /// all reduced. A source that is not partial has just one term. An error changes nothing.
    pub(crate) fn add(
        &mut self,
        grid: &Grid,
        source: u64,
        values: &Buffer,
    ) -> Result<Option<Buffer>> {
        let position = grid.position(source);
        let cell = grid.cell(position);
        let term_count = grid.terms.count() as usize;

        let earlier_terms = self.0.entry(cell).or_default();
        if earlier_terms.len() + 1 < term_count {
            earlier_terms.push(Term {
                index: grid.terms.index(position) as usize,
                values: values.clone(),
            });
            return Ok(None);
        }

        // The earlier terms take their slots, and the one slot that is left keeps the new term.
        let mut terms = vec![values; term_count];
        for term in earlier_terms {
            terms[term.index] = &term.values;
        }
        let reduced = reduce(&grid.partials, &terms)?;
        self.0.remove(&cell);
        Ok(Some(reduced))
    }
}
