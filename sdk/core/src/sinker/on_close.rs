use futures_util::future::BoxFuture;

/// The clean-up work that was given to a builder's `on_close`.
#[derive(Default)]
pub(crate) struct OnClose(Vec<Box<dyn Fn() -> BoxFuture<'static, ()> + Send + Sync>>);

impl OnClose {
    pub(crate) fn add<C, Fut>(&mut self, close: C)
    where
        C: FnOnce() -> Fut + Clone + Send + Sync + 'static,
        Fut: Future<Output = ()> + Send + 'static,
    {
        self.0.push(Box::new(move || Box::pin(close.clone()())));
    }

    pub(crate) async fn run(&self) {
        for close in &self.0 {
            close().await;
        }
    }
}
