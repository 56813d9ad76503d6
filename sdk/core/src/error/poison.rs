use std::error::Error;

use super::chain::{BoxError, Class, Marker, classes, marked_error};
use super::skip::Skip;

/// An error that says that the data is bad, so that no retry can help.
///
/// Any other error from a handler is retried. This one sends the message to the fallback sink,
/// unless [`OnPoison`](crate::OnPoison) says otherwise. It is recognised anywhere in a chain of
/// sources, so it may be wrapped by anyhow, thiserror or a tower layer.
///
/// ```
/// use udsink::{BoxError, Poison};
///
/// fn check(cents: i64) -> Result<(), BoxError> {
///     if cents < 0 {
///         return Err(Poison::new(format!("the price is {cents}")).kind("negative_price").into());
///     }
///     Ok(())
/// }
/// let error = check(-1).unwrap_err();
/// assert!(Poison::is_in(&*error));
/// assert_eq!(Poison::kind_in(&*error), Some("negative_price"));
/// ```
#[derive(Debug)]
pub struct Poison(Marker);
marked_error!(Poison);

impl Poison {
    /// Marks an error, or a text, as poison.
    ///
    /// The text may quote the message. It goes to the fallback sink and to the debug log only.
    pub fn new(reason: impl Into<BoxError>) -> Self {
        Self(Marker::new(reason.into(), Class::Poison { kind: None }))
    }

    /// Names the kind of mistake in a word or two, such as `"mapping"` or `"too_large"`.
    ///
    /// Logs, metrics and Numaflow's UI show the kind in place of the text, and dead letters are
    /// counted by it. Poison that has no kind is shown as `other`.
    #[must_use]
    pub fn kind(mut self, kind: &'static str) -> Self {
        self.0.class = Class::Poison { kind: Some(kind) };
        self
    }

    /// Whether `error` is or wraps a `Poison`. A tower retry policy should not retry such an error.
    pub fn is_in(error: &(dyn Error + 'static)) -> bool {
        classes(error).any(|class| matches!(class, Class::Poison { .. }))
    }

    /// The [kind](Self::kind) of the outermost `Poison` in `error` that has one.
    pub fn kind_in(error: &(dyn Error + 'static)) -> Option<&'static str> {
        classes(error).find_map(|class| match class {
            Class::Poison { kind } => kind,
            _ => None,
        })
    }
}

/// Lets a converter whose error type is `Poison` return a [`Skip`] too, which stays a skip.
impl From<Skip> for Poison {
    fn from(skip: Skip) -> Self {
        Self::new(skip)
    }
}

/// The kind to show for a poison error.
pub(crate) fn kind_of(error: &(dyn Error + 'static)) -> &'static str {
    Poison::kind_in(error).unwrap_or("other")
}
