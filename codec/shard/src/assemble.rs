//! From pieces to their tensor.

use varwire_core::memory::try_with_capacity;
use varwire_core::{Buffer, ErrorKind, Result, Variable};

use crate::axes::Axes;
use crate::reduce::Reducer;
use crate::region::{Region, Side};
use crate::shard::{check_global, dist_of, position_of};

/// The tensor that these are the pieces of, in any order. Every rank of the mesh must be there once,
/// and replicas must be equal.
pub fn assemble<'a>(pieces: impl IntoIterator<Item = &'a Variable>) -> Result<Variable> {
    let parts = parts(pieces)?;
    let global = parts[0].0.global();
    if let [(_, whole)] = &parts[..] {
        return Variable::new(global, whole.clone());
    }
    let mut tensor = Variable::zeroed(global)?;
    place(&parts, &mut tensor).map(|()| tensor)
}

/// [`assemble`] into an existing tensor, which an error leaves as it was.
pub fn assemble_into<'a>(
    pieces: impl IntoIterator<Item = &'a Variable>,
    tensor: &mut Variable,
) -> Result<()> {
    let parts = parts(pieces)?;
    check_global(tensor, parts[0].0)?;
    place(&parts, tensor)
}

fn place(parts: &[(&Variable, Buffer)], tensor: &mut Variable) -> Result<()> {
    let parts = parts.iter().filter(|(_, values)| !values.is_empty());
    let regions = parts
        .clone()
        .map(|(piece, _)| Region::of_piece(dist_of(piece)?))
        .collect::<Result<Vec<_>>>()?;
    let (shape, element_len) = (tensor.shape().to_vec(), tensor.dtype().element_len());
    let out = tensor.bytes_mut()?;
    for ((piece, values), region) in parts.zip(regions) {
        region.copy(
            element_len,
            values,
            (piece.shape(), Side::To),
            out,
            (&shape, Side::From),
        );
    }
    Ok(())
}

/// For each distinct part of the tensor, a piece that stands for it and its reduced values.
fn parts<'a>(
    pieces: impl IntoIterator<Item = &'a Variable>,
) -> Result<Vec<(&'a Variable, Buffer)>> {
    let pieces = in_mesh_order(pieces)?;
    let sharding = dist_of(pieces[0])?.sharding();
    let (replicas, terms, ids) = (
        Axes::replicas(sharding),
        Axes::terms(sharding),
        sharding.mesh().process_ids(),
    );
    let (reducer, mut parts) = (Reducer::new(sharding, pieces[0].dtype())?, Vec::new());
    for (position, &piece) in (0..).zip(&pieces) {
        let first = replicas.first(position) as usize;
        let (values, firsts) = (piece.bytes(), pieces[first].bytes());
        if !std::ptr::eq(values, firsts) && values != firsts {
            return Err(ErrorKind::ReplicasDiffer {
                ranks: [ids[first], ids[position as usize]],
            }
            .into());
        }
        if first as u64 == position && terms.index(position) == 0 {
            let all = (0..terms.count())
                .map(|term| pieces[(position + terms.offset(term)) as usize].storage());
            parts.push((piece, reducer.reduce(&all.collect::<Vec<_>>())?));
        }
    }
    Ok(parts)
}

fn in_mesh_order<'a>(pieces: impl IntoIterator<Item = &'a Variable>) -> Result<Vec<&'a Variable>> {
    let mut pieces = pieces.into_iter().peekable();
    let &first = pieces
        .peek()
        .ok_or(ErrorKind::Misuse("there are no pieces to assemble"))?;
    let (model, ids) = (
        dist_of(first)?,
        dist_of(first)?.sharding().mesh().process_ids(),
    );
    let mut places = try_with_capacity(ids.len())?;
    places.resize(ids.len(), None);
    for piece in pieces {
        let dist = dist_of(piece)?;
        let (sharding, expected) = (dist.sharding(), model.sharding());
        let agreements = [
            ("dtype", piece.dtype() == first.dtype()),
            ("global shape", dist.global_shape() == model.global_shape()),
            ("layout", piece.layout() == first.layout()),
            ("mesh", sharding.mesh() == expected.mesh()),
            ("placements", sharding.placements() == expected.placements()),
            ("split rule", sharding.split_rule() == expected.split_rule()),
        ];
        if let Some(&(what, _)) = agreements.iter().find(|(_, agrees)| !agrees) {
            return Err(ErrorKind::DifferentTensors {
                ranks: [model.rank(), dist.rank()],
                what,
            }
            .into());
        }
        if places[position_of(dist) as usize].replace(piece).is_some() {
            return Err(ErrorKind::UnexpectedRank(dist.rank()).into());
        }
    }
    let missing = || {
        ids.iter()
            .zip(&places)
            .filter(|(_, piece)| piece.is_none())
            .map(|(&id, _)| id)
            .collect()
    };
    places
        .iter()
        .copied()
        .collect::<Option<_>>()
        .ok_or_else(|| ErrorKind::MissingRanks(missing()).into())
}
