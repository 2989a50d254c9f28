//! What a parameter server does with what it receives: adding, and merging rows.

use crate::number::Number;
use crate::{DType, Error, ErrorKind, Placement, Reduction, Result, Variable, with_number};

impl Variable {
    /// Adds `term` to these values, in place unless they are shared. Nothing changes on an error.
    ///
    /// A dense term must have the same shape. Selected rows are added to the rows that their ids
    /// name, which must exist; their height is not consulted. A dist tensor takes only the same piece of another. Integers wrap on overflow.
    pub fn add(&mut self, term: &Self) -> Result<()> {
        self.check_add(term)?;
        with_number!(self.dtype(), T => self.accumulate::<T>(term, |x| x), Err(no_sum(self.dtype())))
    }

    /// Adds `scale` times `term`, as [`add`](Self::add) does: a step of gradient descent when
    /// `scale` is minus the learning rate. Integers cannot be scaled.
    pub fn add_scaled(&mut self, term: &Self, scale: f64) -> Result<()> {
        self.check_add(term)?;
        let narrow = scale as f32;
        match self.dtype() {
            DType::F16 => self.accumulate::<half::f16>(term, |x| x * narrow),
            DType::BF16 => self.accumulate::<half::bf16>(term, |x| x * narrow),
            DType::F32 | DType::C64 => self.accumulate::<f32>(term, |x| x * narrow),
            DType::F64 | DType::C128 => self.accumulate::<f64>(term, |x| x * scale),
            dtype => Err(ErrorKind::Unsupported(format!("scaling {dtype} values")).into()),
        }
    }

    /// Whether [`add`](Self::add) would accept `term`. Check every term first to add all or none.
    pub fn check_add(&self, term: &Self) -> Result<()> {
        term.check_dtype(self.dtype())?;
        with_number!(self.dtype(), _T => (), return Err(no_sum(self.dtype())));
        if self.rows().is_some() {
            return Err(ErrorKind::Unsupported("adding into selected rows".into()).into());
        }
        if (self.dist().is_some() || term.dist().is_some()) && self.dist() != term.dist() {
            return Err(ErrorKind::Unsupported(
                "adding tensors that are not the same piece".into(),
            )
            .into());
        }
        let is_linear = |how: &Placement| !matches!(how, Placement::Partial(how) if !matches!(how, Reduction::Sum | Reduction::Avg));
        if self
            .dist()
            .is_some_and(|dist| !dist.sharding().placements().iter().all(is_linear))
        {
            return Err(ErrorKind::Unsupported(
                "adding terms of a reduction other than sum or avg".into(),
            )
            .into());
        }
        let mut expected = self.shape().to_vec();
        if let (Some(rows), Some(first)) = (term.rows(), expected.first_mut()) {
            let height = std::mem::replace(first, term.shape()[0]);
            if let Some(id) = rows.ids().find(|&id| id as u64 >= height) {
                return Err(ErrorKind::RowOutOfRange { id, height }.into());
            }
        }
        term.check_shape(&expected)
    }

    /// These selected rows with each id once, in rising order. Rows of equal id are summed in
    /// their order here, and 16-bit floats are summed in `f32`.
    pub fn merge_rows(&self) -> Result<Self> {
        let rows = self
            .rows()
            .ok_or(ErrorKind::Misuse("only selected rows can be merged"))?;
        let mut order: Vec<(i64, usize)> = rows.ids().zip(0..).collect();
        order.sort_unstable();
        let groups = order.chunk_by(|a, b| a.0 == b.0);
        let ids: Vec<i64> = groups.clone().map(|group| group[0].0).collect();
        let mut merged = Self::zeroed(self.fewer_rows(ids.len() as u64))?;
        let out = merged.bytes_mut()?;
        with_number!(self.dtype(), T => self.sum_groups::<T>(groups, out), return Err(no_sum(self.dtype())));
        merged.with_rows(rows.height(), ids)
    }

    fn accumulate<T: Number>(
        &mut self,
        term: &Self,
        weigh: impl Fn(T::Wide) -> T::Wide,
    ) -> Result<()> {
        if term.bytes().is_empty() {
            return Ok(());
        }
        let add = |sums: &mut [u8], terms: &[u8]| {
            for (sum, term) in sums
                .chunks_exact_mut(size_of::<T>())
                .zip(T::load_all(terms))
            {
                T::store(T::sum(T::load(sum), weigh(term)), sum);
            }
        };
        let table = self.bytes_mut()?;
        match term.rows() {
            None => add(table, term.bytes()),
            Some(rows) => {
                let row_len = term.row_len() as usize;
                for (id, row) in rows.ids().zip(term.bytes().chunks_exact(row_len)) {
                    add(&mut table[id as usize * row_len..][..row_len], row);
                }
            }
        }
        Ok(())
    }

    fn sum_groups<'a, T: Number>(
        &self,
        groups: impl Iterator<Item = &'a [(i64, usize)]>,
        out: &mut [u8],
    ) {
        if out.is_empty() {
            return;
        }
        let row_len = self.row_len() as usize;
        let row = |index: usize| &self.bytes()[index * row_len..][..row_len];
        let mut sums = Vec::new();
        for (group, out) in groups.zip(out.chunks_exact_mut(row_len)) {
            if let [(_, only)] = group {
                // A copy keeps NaN payloads, which widening would not.
                out.copy_from_slice(row(*only));
                continue;
            }
            sums.clear();
            sums.extend(T::load_all(row(group[0].1)));
            for &(_, index) in &group[1..] {
                for (sum, term) in sums.iter_mut().zip(T::load_all(row(index))) {
                    *sum = T::sum(*sum, term);
                }
            }
            for (&sum, out) in sums.iter().zip(out.chunks_exact_mut(size_of::<T>())) {
                T::store(sum, out);
            }
        }
    }
}

fn no_sum(dtype: DType) -> Error {
    ErrorKind::Unsupported(format!("adding {dtype} values")).into()
}
