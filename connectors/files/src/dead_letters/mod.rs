//! Dead letters as JSON Lines: `line` is the format, and `sink` hands it to `Files`.

mod line;
mod sink;

pub use sink::DeadLetters;
