//! Makes a doctest of every Rust block in the READMEs and in `docs/`.

#[cfg(doctest)]
include!(concat!(env!("OUT_DIR"), "/pages.rs"));
