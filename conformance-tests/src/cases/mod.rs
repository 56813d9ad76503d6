//! The cases, one group of ids a file. RULES.md is generated from them.

mod batch;
mod client;
mod fidelity;
mod framing;
mod handler;
mod info;
mod message;
mod panic;
mod peer;
mod ready;
mod role;
mod size;
mod start;
mod status;
mod stop;

use crate::case::Case;

/// When one of these times out, so would nearly every case after it.
pub(crate) const PREREQUISITES: [&str; 2] = ["handshake/reply", "eot/sent"];

/// Every case, in the order in which they run.
pub(crate) fn all() -> impl Iterator<Item = &'static Case> {
    [
        info::CASES,
        framing::CASES,
        batch::CASES,
        message::CASES,
        ready::CASES,
        role::CASES,
        client::CASES,
        status::CASES,
        fidelity::CASES,
        handler::CASES,
        size::CASES,
        peer::CASES,
        panic::CASES,
        stop::CASES,
        start::CASES,
    ]
    .into_iter()
    .flatten()
}
