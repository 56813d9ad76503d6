//! What a case has to work with: the sink's processes, streams to it, and a record of it all.

mod link;
mod log;
mod messages;
mod plan;
#[expect(clippy::module_inception, reason = "one type a file")]
mod probe;
pub(crate) mod script;
mod stop;
mod wait;

pub(crate) use self::link::Link;
pub(crate) use self::log::{Answer, StatusCounts, quote};
pub(crate) use self::messages::{Messages, default_payload, group, set_retry_count};
pub(crate) use self::stop::{BROKEN, CUT_SHORT, HANGS, IDS, NEVER_STARTS, Stop, Tried, ensure};
pub(crate) use self::wait::{POLL, pause};
pub(crate) use self::{plan::Plan, probe::Probe};
