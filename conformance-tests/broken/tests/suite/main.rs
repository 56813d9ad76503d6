//! The suite and its launcher, against the broken sink.

mod suite_fairness;
mod suite_faults;
mod suite_launch;
mod suite_rules;
mod support;
