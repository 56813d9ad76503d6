//! Reads the variables, and says which one is wrong.

use std::env::{self, VarError};
use std::fmt;

/// Why [`init`](crate::init) failed. The text names the variable at fault, if there is one.
#[derive(thiserror::Error)]
#[error("{0}")]
pub struct InitError(String);

impl InitError {
    pub(super) fn new(text: impl Into<String>) -> Self {
        Self(text.into())
    }
}

/// The same as `Display`, because this is what a `main` that returns the error prints.
impl fmt::Debug for InitError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

/// A variable that is set, and not blank.
pub(super) struct Var {
    pub(super) name: String,
    pub(super) value: String,
}

pub(super) fn var(name: &str) -> Result<Option<Var>, InitError> {
    let name = name.to_owned();
    match env::var(&name) {
        Ok(value) if !value.trim().is_empty() => Ok(Some(Var { name, value })),
        Ok(_) | Err(VarError::NotPresent) => Ok(None),
        Err(VarError::NotUnicode(_)) => Err(InitError(format!("{name}: it is not UTF-8"))),
    }
}

/// The one of `choices` that a variable names, in any case.
pub(super) fn choice(
    var: Option<Var>,
    choices: &[&'static str],
) -> Result<Option<&'static str>, InitError> {
    let Some(var) = var else { return Ok(None) };
    let is_named = |choice: &&str| choice.eq_ignore_ascii_case(var.value.trim());
    match choices.iter().copied().find(is_named) {
        None => Err(var.expected(format_args!("one of {}", choices.join(", ")))),
        found => Ok(found),
    }
}

impl Var {
    /// Leaves the value out, for one that may hold a secret.
    pub(super) fn error(&self, cause: impl fmt::Display) -> InitError {
        InitError(format!("{}: {cause}", self.name))
    }

    pub(super) fn expected(&self, what: impl fmt::Display) -> InitError {
        self.error(format_args!("expected {what}, but got {:?}", self.value))
    }
}
