//! The server, over real sockets and in real processes.

mod blocking;
mod child;
mod close;
mod engines;
mod peers;
mod process;
mod reason_files;
mod reasons;
mod results;
mod size;
mod start;
mod stop;
mod support;
