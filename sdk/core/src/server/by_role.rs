use std::fmt;

use futures_util::future::BoxFuture;
use udsink_proto::Role;

use super::error::ServerError;
use crate::{BoxError, BoxSinker, Sinker};

/// It calls the user's function when it is first polled.
type Factory<'a> = BoxFuture<'a, Result<BoxSinker, BoxError>>;

/// A sinker for each [`Role`], so that one image can be the primary, the fallback and the on-success
/// sink of a vertex.
///
/// You give it a function for each role, and it calls only the one for this container's role. So
/// the fallback sink can start while the primary's database is down, and without that database's
/// secrets.
///
/// ```
/// use udsink::{BoxError, ByRole, Role, convert};
/// # struct DeadLetters;
/// # impl DeadLetters {
/// #     fn new(_: &str) -> Result<impl udsink::Sinker + Send + Sync + use<>, BoxError> {
/// #         Ok(udsink::each(convert::bytes, async |_| Ok(())))
/// #     }
/// # }
/// # async fn insert(_: &str, _: i64) -> Result<(), BoxError> { Ok(()) }
///
/// fn sinks() -> ByRole<'static> {
///     ByRole::primary(async || {
///         let url = std::env::var("DATABASE_URL")?;
///         Ok(udsink::each(convert::i64, async move |number: udsink::Item<i64>| {
///             insert(&url, number.value).await
///         }))
///     })
///     // `udsink::sinks::DeadLetters` keeps each message, with the reason why it was diverted.
///     .fallback(async || Ok(DeadLetters::new("/data/dead")?))
/// }
///
/// async fn serve() -> Result<(), BoxError> {
///     udsink::Server::new(sinks().build().await?).start().await
/// }
///
/// # #[tokio::main(flavor = "current_thread")] async fn main() {
/// // A test picks the role itself.
/// assert!(sinks().build_for(Role::Fallback).await.is_ok());
/// assert!(sinks().build_for(Role::OnSuccess).await.is_err());
/// # }
/// ```
///
/// Do the set-up inside the functions. Code outside them runs in every role.
#[must_use]
pub struct ByRole<'a> {
    factories: Vec<(Role, Factory<'a>)>,
}

impl<'a> ByRole<'a> {
    /// Starts with the function that builds the primary sink.
    pub fn primary<S, F>(build: impl FnOnce() -> F + Send + 'a) -> Self
    where
        S: Sinker + Send + Sync + 'static,
        F: Future<Output = Result<S, BoxError>> + Send + 'a,
    {
        let factories = Vec::new();
        Self { factories }.with(Role::Primary, build)
    }

    /// Sets the function that builds the fallback sink.
    pub fn fallback<S, F>(self, build: impl FnOnce() -> F + Send + 'a) -> Self
    where
        S: Sinker + Send + Sync + 'static,
        F: Future<Output = Result<S, BoxError>> + Send + 'a,
    {
        self.with(Role::Fallback, build)
    }

    /// Sets the function that builds the on-success sink.
    ///
    /// An engine before Numaflow 1.8.0 passes nothing on to it, so give the server
    /// [`with_minimum_numaflow_version("1.8.1")`](crate::Server::with_minimum_numaflow_version).
    pub fn on_success<S, F>(self, build: impl FnOnce() -> F + Send + 'a) -> Self
    where
        S: Sinker + Send + Sync + 'static,
        F: Future<Output = Result<S, BoxError>> + Send + 'a,
    {
        self.with(Role::OnSuccess, build)
    }

    /// Builds the sinker for the role that Numaflow gave this container.
    ///
    /// # Errors
    ///
    /// The error that the role's function returns, or [`ServerError::NoSinker`] if the role has
    /// no function.
    pub async fn build(self) -> Result<BoxSinker, BoxError> {
        self.build_for(Role::from_env()).await
    }

    /// Like [`build`](Self::build), but for the given role.
    pub async fn build_for(self, role: Role) -> Result<BoxSinker, BoxError> {
        let found = self.factories.into_iter().find(|entry| entry.0 == role);
        let (_, factory) = found.ok_or(ServerError::NoSinker { role })?;
        factory.await
    }

    fn with<S, F>(mut self, role: Role, build: impl FnOnce() -> F + Send + 'a) -> Self
    where
        S: Sinker + Send + Sync + 'static,
        F: Future<Output = Result<S, BoxError>> + Send + 'a,
    {
        let factory = async { Ok(Box::new(build().await?) as BoxSinker) };
        self.factories.retain(|entry| entry.0 != role);
        self.factories.push((role, Box::pin(factory)));
        self
    }
}

impl fmt::Debug for ByRole<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let roles: Vec<_> = self.factories.iter().map(|entry| entry.0).collect();
        f.debug_tuple("ByRole").field(&roles).finish()
    }
}
