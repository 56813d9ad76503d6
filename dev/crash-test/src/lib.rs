//! Runs `udsink verify` on the SDK's own sinks, adds faults in their user's code, and checks more
//! than marks can show. CONTRIBUTING.md has the method.

pub mod audit;
mod fault;
pub mod message;
pub mod names;
mod report;
mod run;
mod sink;

pub use fault::Fault;
pub use report::Report;
pub use run::Plan;
pub use sink::Sink;
