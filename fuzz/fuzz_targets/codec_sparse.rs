#![no_main]

varwire_fuzz::target!("codec_sparse");
