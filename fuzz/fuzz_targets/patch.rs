#![no_main]

varwire_fuzz::target!("patch");
