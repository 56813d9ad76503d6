//! A TCP proxy between the sink and its destination, which fails on request.

mod destination;
mod listener;
mod relay;
mod switch;

pub(super) use self::{destination::Destination, listener::Proxy};
