//! `udsink check`, against the broken sink.

mod check_choices;
mod check_lifecycle;
mod check_reports;
mod support;
