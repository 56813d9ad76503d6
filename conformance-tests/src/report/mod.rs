mod advice;
mod junit;
#[expect(clippy::module_inception, reason = "one type a file")]
mod report;
mod text;

pub(crate) use self::advice::advice;
pub use self::report::{Failure, Outcome, Report, Verdict};
