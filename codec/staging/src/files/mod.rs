//! Takes checkpoints between files and devices, without holding them on the host.

mod load;
mod save;
