#![no_main]

varwire_fuzz::target!("dist_attr");
