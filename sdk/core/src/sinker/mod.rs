//! The trait, what it takes, and the bridge between its two methods.

mod call;
mod context;
mod datums;
mod from_fn;
mod guarded;
mod key_order;
mod on_close;
mod refill;
#[expect(clippy::module_inception, reason = "one type a file")]
mod sinker;
mod via_datums;
mod via_requests;

pub(crate) use call::call;
pub use context::{Context, StopHandle};
pub use datums::Datums;
pub use from_fn::{FnSink, from_fn};
pub use guarded::guarded;
pub use key_order::KeyOrder;
pub(crate) use key_order::held_back;
pub(crate) use on_close::OnClose;
pub(crate) use sinker::DynSinker;
pub use sinker::{BoxSinker, Sinker};
pub use via_datums::via_datums;
