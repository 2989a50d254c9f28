//! From a tensor to its pieces.

use varwire_core::memory::try_with_capacity;
use varwire_core::{Description, Dist, Error, ErrorKind, Result, Sharding, Variable};

use crate::axes::Axes;
use crate::reduce::{Reducer, fill};
use crate::region::{Region, Side};

/// The piece of a plain dense tensor that `rank` holds. If it is contiguous in the tensor, it shares
/// the tensor's memory.
pub fn shard(tensor: &Variable, sharding: &Sharding, rank: u64) -> Result<Variable> {
    check_plain(tensor)?;
    let description = tensor.piece(sharding, rank)?;
    let dist = dist_of(&description)?;
    if let Some(element) = filler(&description)? {
        let mut piece = Variable::zeroed(description)?;
        if element.iter().any(|&byte| byte != 0) {
            fill(piece.bytes_mut()?, &element);
        }
        return Ok(piece);
    }
    let values = match description.byte_len() {
        0 => Default::default(),
        _ => Region::of_piece(dist)?.pack(
            tensor.storage(),
            (tensor.shape(), Side::From),
            &description,
        )?,
    };
    Variable::new(description, values)
}

/// Every rank's piece, in the order of the mesh. Replicas share their memory.
pub fn shard_all(tensor: &Variable, sharding: &Sharding) -> Result<Vec<Variable>> {
    let (ranks, replicas) = (sharding.mesh().process_ids(), Axes::replicas(sharding));
    let mut pieces: Vec<Variable> = try_with_capacity(ranks.len())?;
    for (position, &rank) in (0..).zip(ranks) {
        pieces.push(match pieces.get(replicas.first(position) as usize) {
            Some(first) => Variable::new(tensor.piece(sharding, rank)?, first.storage().clone())?,
            None => shard(tensor, sharding, rank)?,
        });
    }
    Ok(pieces)
}

/// Overwrites a dist tensor with the piece of `tensor` that it stands for.
pub fn shard_into(tensor: &Variable, piece: &mut Variable) -> Result<()> {
    let description = piece.description().clone();
    let dist = dist_of(&description)?;
    check_global(tensor, &description)?;
    match filler(&description)? {
        Some(element) => fill(piece.bytes_mut()?, &element),
        None if piece.byte_len() == 0 => {}
        None => {
            let (from, to) = (
                (tensor.shape(), Side::From),
                (description.shape(), Side::To),
            );
            Region::of_piece(dist)?.copy(
                tensor.dtype().element_len(),
                tensor.bytes(),
                from,
                piece.bytes_mut()?,
                to,
            );
        }
    }
    Ok(())
}

/// The element that a piece is filled with, if it is a term that does not get the values.
pub(crate) fn filler(piece: &Description) -> Result<Option<Vec<u8>>> {
    let dist = dist_of(piece)?;
    let term = Axes::terms(dist.sharding()).index(position_of(dist));
    Ok(Reducer::new(dist.sharding(), piece.dtype())?
        .filler(term)
        .map(<[u8]>::to_vec))
}

pub(crate) fn position_of(dist: &Dist) -> u64 {
    dist.sharding()
        .mesh()
        .position(dist.rank())
        .expect("a piece's rank is in its mesh")
}

pub(crate) fn dist_of(piece: &Description) -> Result<&Dist> {
    piece
        .dist()
        .ok_or_else(|| ErrorKind::InvalidDist("the piece is not a dist tensor".into()).into())
}

pub(crate) fn check_plain(tensor: &Description) -> Result<()> {
    if tensor.is_plain() {
        Ok(())
    } else {
        Err(Error::unsupported(
            "a global tensor or a region with LoD, row ids or a distribution",
        ))
    }
}

/// Fails unless `tensor` is the global tensor of `piece`.
pub(crate) fn check_global(tensor: &Description, piece: &Description) -> Result<()> {
    check_plain(tensor)?;
    tensor.check_dtype(piece.dtype())?;
    tensor.check_shape(dist_of(piece)?.global_shape())?;
    match (tensor.layout(), piece.layout()) {
        (found, expected) if found == expected => Ok(()),
        (found, expected) => {
            Err(ErrorKind::InvalidDist(format!("layout {found} where {expected} is needed")).into())
        }
    }
}
