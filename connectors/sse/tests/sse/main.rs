//! `Sse`, with clients on real sockets.

mod browser;
mod scratch;
mod sse_clients;
mod sse_events;
mod sse_lazy;
mod sse_limits;
mod sse_poison;
