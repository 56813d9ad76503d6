//! The verdict, and its three forms: text, JSON and JUnit.

mod junit;
mod notes;
mod summary;
mod text;

pub(super) use self::summary::Report;
