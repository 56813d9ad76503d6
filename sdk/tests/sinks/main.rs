//! The ready-made sinks, on real files, pipes and sockets.
#![cfg(all(feature = "files", feature = "sse", feature = "stdout"))]

mod browser;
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
mod sse_clients;
mod sse_events;
mod sse_lazy;
mod sse_limits;
mod stdout;
mod volumes;
