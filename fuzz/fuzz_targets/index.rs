#![no_main]

varwire_fuzz::target!("index");
