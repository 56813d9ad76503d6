//! The SQLite store. All state is in it, so a transaction that fails leaves nothing to undo.
//!
//! `handle` runs a `Tx` on the `database`. The other files add the methods of `Tx`, by topic.

mod blocking;
mod closing;
mod database;
mod handle;
mod intake;
mod key;
mod lock;
mod open;
mod queue;
mod record;
mod seen;
mod sort_out;
mod tidy;
mod tx;
mod watched;

pub(super) use handle::Store;
pub(super) use intake::{Admission, Arrival};
pub(super) use key::Key;
pub(super) use queue::{Due, Step, Verdict};
pub(super) use sort_out::Fate;
