#![no_main]

varwire_fuzz::target!("seal");
