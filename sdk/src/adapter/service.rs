use std::future::poll_fn;

use tokio::sync::Mutex;
use tower::{Layer, Service};

use crate::BoxError;
use crate::error::panic;

/// One tower service for every stream. It is never cloned, because a rate limit cannot be.
pub(super) struct Shared<S>(Mutex<S>);

impl<S> Shared<S> {
    pub(super) fn new(service: S) -> Self {
        Self(Mutex::new(service))
    }

    pub(super) fn layer<L: Layer<S>>(self, layer: L) -> Shared<L::Service> {
        Shared::new(layer.layer(self.0.into_inner()))
    }

    /// Calls take turns only until the service is ready. A panic is an error like any other.
    pub(super) async fn call<R>(&self, request: R) -> Result<S::Response, BoxError>
    where
        S: Service<R, Error: Into<BoxError>>,
    {
        let call = async {
            let mut service = self.0.lock().await;
            poll_fn(|cx| service.poll_ready(cx))
                .await
                .map_err(Into::into)?;
            let response = service.call(request);
            drop(service);
            response.await.map_err(Into::into)
        };
        panic::catch(call).await?
    }
}

/// Cloning the closure for each call lets it move what it captured into its future.
pub(super) fn from_fn<R, F, Fut, T>(
    handler: F,
) -> impl Service<R, Response = T, Error = BoxError, Future = Fut> + Clone + Send + use<R, F, Fut, T>
where
    F: FnOnce(R) -> Fut + Clone + Send,
    Fut: Future<Output = Result<T, BoxError>>,
{
    tower::service_fn(move |request| handler.clone()(request))
}
