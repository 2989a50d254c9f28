//! Fills a rank's new piece from the regions that reach it.

use std::collections::HashMap;

use varwire_core::{Buffer, ErrorKind, Result, Variable};

use crate::reduce::fill;
use crate::region::Side;
use crate::shard::{check_plain, filler};
use crate::{Plan, Transfer};

/// A rank's new piece while its regions arrive, in any order: see [`Plan::receiver`].
///
/// The terms of a partial source are held until their last has come, so that the result does not
/// depend on that order.
#[derive(Debug)]
pub struct Receiver {
    plan: Plan,
    piece: Piece,
    has_arrived: Vec<bool>,
}

#[derive(Debug)]
struct Piece {
    variable: Variable,
    /// For each cell of the source that lacks some, the terms that have come.
    terms: HashMap<u64, Vec<(usize, Buffer)>>,
}

impl Receiver {
    pub(crate) fn new(plan: Plan, own: Option<&Variable>, buffer: Option<Buffer>) -> Result<Self> {
        let description = plan
            .target
            .clone()
            .ok_or(ErrorKind::Misuse("this rank is not in the target mesh"))?;
        let mut variable = match buffer {
            Some(buffer) => Variable::new(description.clone(), buffer)?,
            None => Variable::zeroed(description.clone())?,
        };
        if let Some(element) = filler(&description)? {
            fill(variable.bytes_mut()?, &element);
        }
        let mut piece = Piece {
            variable,
            terms: HashMap::new(),
        };
        if let Some(kept) = plan.kept() {
            let own = own.ok_or_else(|| ErrorKind::MissingRanks(vec![kept.source()]))?;
            plan.check_source(own)?;
            if plan.route.from.terms.count() == 1 {
                piece.write(kept, own.bytes(), own.shape(), Side::From)?;
            } else {
                piece.take(&plan, kept, &kept.cut(own)?)?;
            }
        }
        Ok(Self {
            has_arrived: vec![false; plan.sources.len()],
            plan,
            piece,
        })
    }

    /// Takes the region that `source` cut for this rank. An error changes nothing.
    ///
    /// A region carries only its dtype and shape, so the transport must get its name and source right.
    pub fn accept(&mut self, source: u64, region: &Variable) -> Result<()> {
        let at = self.plan.sources.binary_search(&source).ok();
        let at = at
            .filter(|&at| !self.has_arrived[at])
            .ok_or(ErrorKind::UnexpectedRank(source))?;
        let transfer = self.plan.receive(source);
        check_plain(region)?;
        region.check_dtype(self.piece.variable.dtype())?;
        region.check_shape(&transfer.shape())?;
        self.piece.take(&self.plan, transfer, region)?;
        self.has_arrived[at] = true;
        Ok(())
    }

    /// The ranks whose regions have yet to come.
    pub fn missing(&self) -> impl Iterator<Item = u64> {
        self.plan
            .sources
            .iter()
            .zip(&self.has_arrived)
            .filter(|(_, has)| !**has)
            .map(|(&source, _)| source)
    }

    /// The new piece. Fails if regions are missing.
    pub fn finish(self) -> Result<Variable> {
        let missing: Vec<_> = self.missing().collect();
        if missing.is_empty() {
            Ok(self.piece.variable)
        } else {
            Err(ErrorKind::MissingRanks(missing).into())
        }
    }
}

impl Piece {
    fn take(&mut self, plan: &Plan, transfer: Transfer<'_>, region: &Variable) -> Result<()> {
        let (grid, values) = (&plan.route.from, region.storage());
        let (position, term_count) = (
            grid.position(transfer.source()),
            grid.terms.count() as usize,
        );
        let cell = grid.cell(position);
        let earlier = self.terms.get(&cell).map_or(&[][..], Vec::as_slice);
        if earlier.len() + 1 < term_count {
            self.terms
                .entry(cell)
                .or_default()
                .push((grid.terms.index(position) as usize, values.clone()));
            return Ok(());
        }
        let mut terms = vec![values; term_count];
        earlier
            .iter()
            .for_each(|(term, values)| terms[*term] = values);
        self.write(
            transfer,
            &grid.reducer.reduce(&terms)?,
            region.shape(),
            Side::Packed,
        )?;
        self.terms.remove(&cell);
        Ok(())
    }

    fn write(
        &mut self,
        transfer: Transfer<'_>,
        values: &[u8],
        shape: &[u64],
        side: Side,
    ) -> Result<()> {
        let (own_shape, element_len) = (
            self.variable.shape().to_vec(),
            self.variable.dtype().element_len(),
        );
        transfer.region()?.copy(
            element_len,
            values,
            (shape, side),
            self.variable.bytes_mut()?,
            (&own_shape, Side::To),
        );
        Ok(())
    }
}
