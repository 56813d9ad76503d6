//! The input formats, on files as users save them.

mod dead_letters;
mod json;
mod kcat;
mod lines;
mod mismatch;
mod records;
mod support;
