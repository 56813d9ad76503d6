//! The server, over real sockets and in real processes.

mod peers;
mod process;
mod results;
mod size;
mod start;
mod stop;
mod support;
