//! The input formats, on files as users save them.

mod lines;
mod records;
mod support;
