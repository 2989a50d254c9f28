//! Tests that run the `varwire` binary as a user would, and check what it prints and writes.

mod harness;

// One module for each command.
mod assemble;
mod convert;
mod diff;
mod inspect;
mod ls;
mod reshard;
mod send;
mod serve;
mod shard;
mod verify;

// What the commands read and write.
mod bad_input;
mod dtypes;
mod every_format;
mod filters;
mod folders_in;
mod folders_out;
mod npy;
mod outputs;
mod patches;
mod programs;
mod safetensors_files;
mod saved;

// How `serve` treats its clients' connections.
mod connections;

// How much memory the commands take.
mod budget;
mod huge;
mod limits;
mod memory;

// Other implementations as peers.
mod real_paddle;
mod reference_reader;
