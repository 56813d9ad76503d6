//! The sinks, on real files and pipes.

mod convert;
mod dead_letters;
mod diverting;
mod files_crash;
mod files_csv;
mod files_keys;
mod files_lines;
mod files_memory;
mod files_operated;
mod files_sharing;
mod scratch;
mod stdout;
mod volumes;
