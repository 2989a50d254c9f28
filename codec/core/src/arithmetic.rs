//! What a parameter server does with what it receives: adding, and merging rows.

use crate::number::{Component, Number};
use crate::table::Table;
use crate::{
    DType, Dist, Error, ErrorKind, Placement, Reduction, Result, Variable, Writable, bf16, f16,
    with_number,
};

/// One row of selected rows. The derived order is by id, and then by position.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Row {
    id: i64,
    position: usize,
}

impl<S: Writable> Variable<S> {
    /// Adds `term` to these values, in place unless they are shared. Integers wrap on overflow.
    ///
    /// A dense term must have the same shape. Selected rows are added to the rows that their ids
    /// name, which must exist; their height is not consulted. A dist tensor takes the same shard of
    /// another, or selected rows whose ids are rows that it holds of the global table.
    ///
    /// # Errors
    /// Fails if [`check_add`](Self::check_add) does, or if there is no memory to copy shared
    /// values. Nothing has changed then.
    pub fn add(&mut self, term: &Variable) -> Result<()> {
        self.check_add(term)?;
        with_number!(
            self.dtype(),
            T => self.accumulate::<T>(term, |value| value),
            Err(cannot_add(self.dtype()))
        )
    }

    /// Adds `scale` times `term`, as [`add`](Self::add) does. That is a step of gradient descent
    /// when `scale` is minus the learning rate.
    ///
    /// # Errors
    /// As `add`. Integers cannot be scaled.
    pub fn add_scaled(&mut self, term: &Variable, scale: f64) -> Result<()> {
        self.check_add(term)?;
        let dtype = self.dtype();
        let scale_f32 = scale as f32;
        match dtype.component() {
            Component::F16 => self.accumulate::<f16>(term, |value| value * scale_f32),
            Component::BF16 => self.accumulate::<bf16>(term, |value| value * scale_f32),
            Component::F32 => self.accumulate::<f32>(term, |value| value * scale_f32),
            Component::F64 => self.accumulate::<f64>(term, |value| value * scale),
            _ => Err(Error::unsupported(format_args!("scaling {dtype} values"))),
        }
    }

    /// Checks that [`add`](Self::add) would accept `term`. To add all of some terms or none, check
    /// every one of them first.
    ///
    /// # Errors
    /// Fails if the dtypes, shapes or shards differ, if a row id is out of range, if the dtype is bool
    /// or has no Rust [`Element`](crate::Element) type, or if this variable is selected rows itself.
    pub fn check_add(&self, term: &Variable) -> Result<()> {
        term.check_dtype(self.dtype())?;
        check_can_add(self.dtype())?;
        if self.rows().is_some() {
            return Err(Error::unsupported("adding into selected rows"));
        }
        if self.patch().is_some() || term.patch().is_some() {
            return Err(Error::unsupported("adding a patch"));
        }
        if self.dist() != term.dist() && term.rows().is_none() {
            let what = "adding tensors that are not the same piece";
            return Err(Error::unsupported(what));
        }
        if self.dist().is_some_and(has_nonlinear_reduction) {
            let what = "adding terms of a reduction other than sum or avg";
            return Err(Error::unsupported(what));
        }

        let mut expected_shape = self.shape().to_vec();
        if let Some(rows) = term.rows()
            && !self.shape().is_empty()
        {
            let table = Table::of(self)?;
            for id in rows.ids() {
                table.row_of(id)?;
            }
            // The term can have any number of rows.
            expected_shape[0] = term.shape()[0];
        }
        term.check_shape(&expected_shape)
    }

    /// Adds a `term` that has been checked, with each of its values passed through `weigh`.
    fn accumulate<T: Number>(
        &mut self,
        term: &Variable,
        weigh: impl Fn(T::Wide) -> T::Wide,
    ) -> Result<()> {
        if term.bytes().is_empty() {
            return Ok(());
        }
        let Some(rows) = term.rows() else {
            add_values::<T>(self.bytes_mut()?, term.bytes(), &weigh);
            return Ok(());
        };
        let table = Table::of(self)?;
        let values = self.bytes_mut()?;
        let row_len = term.rows_len(1) as usize;
        for (id, row) in rows.ids().zip(term.bytes().chunks_exact(row_len)) {
            let table_row = &mut values[table.row_of(id)? * row_len..][..row_len];
            add_values::<T>(table_row, row, &weigh);
        }
        Ok(())
    }
}

impl Variable {
    /// These selected rows with each id once, in rising order. Rows of equal id are summed in
    /// their order here, and 16-bit floats are summed in `f32`.
    ///
    /// # Errors
    /// Fails if these are not selected rows, if the dtype is one that `check_add` refuses, or if
    /// memory runs out.
    pub fn merge_rows(&self) -> Result<Self> {
        let Some(rows) = self.rows() else {
            return Err(ErrorKind::Misuse("only selected rows can be merged").into());
        };
        check_can_add(self.dtype())?;

        let mut sorted: Vec<Row> = rows
            .ids()
            .enumerate()
            .map(|(position, id)| Row { id, position })
            .collect();
        sorted.sort_unstable();
        let groups = sorted.chunk_by(|a, b| a.id == b.id);
        let ids: Vec<i64> = groups.clone().map(|group| group[0].id).collect();

        let mut merged = Self::zeroed(self.fewer_rows(ids.len() as u64))?;
        let out = merged.bytes_mut()?;
        with_number!(
            self.dtype(),
            T => self.sum_groups::<T>(groups, out),
            return Err(cannot_add(self.dtype()))
        );
        merged.with_rows(rows.height(), ids)
    }

    /// Writes the sum of each group of rows as one row of `out`.
    fn sum_groups<'a, T: Number>(&self, groups: impl Iterator<Item = &'a [Row]>, out: &mut [u8]) {
        if out.is_empty() {
            return;
        }
        let row_len = self.rows_len(1) as usize;
        let bytes_of = |row: &Row| &self.bytes()[row.position * row_len..][..row_len];
        let mut sums = Vec::new();
        for (group, out_row) in groups.zip(out.chunks_exact_mut(row_len)) {
            if let [only] = group {
                // A copy keeps NaN payloads, which widening would not.
                out_row.copy_from_slice(bytes_of(only));
                continue;
            }
            sums.clear();
            sums.extend(T::load_all(bytes_of(&group[0])));
            for row in &group[1..] {
                for (sum, term) in sums.iter_mut().zip(T::load_all(bytes_of(row))) {
                    *sum = T::sum(*sum, term);
                }
            }
            for (&sum, element) in sums.iter().zip(out_row.chunks_exact_mut(size_of::<T>())) {
                T::store(sum, element);
            }
        }
    }
}

#[inline]
fn add_values<T: Number>(sums: &mut [u8], terms: &[u8], weigh: impl Fn(T::Wide) -> T::Wide) {
    let elements = sums.chunks_exact_mut(size_of::<T>());
    for (element, term) in elements.zip(T::load_all(terms)) {
        let sum = T::sum(T::load(element), weigh(term));
        T::store(sum, element);
    }
}

/// Whether the tensor awaits a reduction such as max. The max of sums is not the sum of maxes, so
/// adding shard by shard would give a wrong result.
fn has_nonlinear_reduction(dist: &Dist) -> bool {
    let mut placements = dist.sharding().placements().iter();
    placements.any(|placement| match placement {
        Placement::Partial(Reduction::Sum | Reduction::Avg) => false,
        Placement::Partial(_) => true,
        Placement::Replicate | Placement::Shard { .. } | Placement::Blocks { .. } => false,
    })
}

fn check_can_add(dtype: DType) -> Result<()> {
    with_number!(dtype, _T => Ok(()), Err(cannot_add(dtype)))
}

fn cannot_add(dtype: DType) -> Error {
    Error::unsupported(format_args!("adding {dtype} values"))
}
