//! The server's life: start, stop, drain, clean up.

use std::sync::Arc;
use std::time::Duration;

use tokio::signal::unix::{SignalKind, signal};
use tokio::time::{Instant, timeout};
use tokio_util::sync::CancellationToken;
use tokio_util::task::AbortOnDropHandle;

use super::error::ServerError;
use super::settings::Settings;
use super::shared::Shared;
use super::stop_failures::StopFailures;
use super::{accept, files, panic_hook, service};
use crate::BoxSinker;
use crate::error::panic;
use crate::telemetry::fault;

/// Room for a whole batch of usual size, so that the engine seldom waits for a window update.
const WINDOW: u32 = 8 << 20;
/// A message that arrives within one HTTP/2 frame needs no copy.
const HTTP2_FRAME: u32 = 1 << 20;
/// How long the last answers get to reach a peer that does not close its connection.
const LINGER: Duration = Duration::from_secs(2);
/// The least that the clean-up hook gets, also when the batches have used up the deadline.
const MIN_CLOSE_TIME: Duration = Duration::from_secs(1);
/// How long handlers that were cut off get to be dropped. One that blocks its thread never is.
const DROP_TIME: Duration = Duration::from_secs(1);

pub(super) async fn serve(
    sinker: BoxSinker,
    settings: Settings,
    stop: impl Future<Output = ()>,
) -> Result<(), ServerError> {
    // Before the files appear, so that whoever sees them can already stop the server cleanly.
    let listen = |kind| signal(kind).map_err(|error| ServerError::Serve(error.into()));
    let mut terminate = listen(SignalKind::terminate())?;
    let mut interrupt = listen(SignalKind::interrupt())?;
    panic_hook::install();
    fault::create_folder();

    let (listener, files) = files::create(&settings).await?;
    tracing::info!(role = %settings.role, socket = ?settings.socket_file, "serving");
    let shared = Arc::new(Shared::new(sinker, settings));
    let closing = CancellationToken::new();
    // No task outlives this future, even if it is dropped.
    let _guards =
        [&shared.stopping, &shared.cut_off, &closing].map(|token| token.clone().drop_guard());
    let transport = tonic::transport::Server::builder()
        .initial_stream_window_size(WINDOW)
        .initial_connection_window_size(4 * WINDOW)
        .max_frame_size(HTTP2_FRAME)
        .serve_with_incoming_shutdown(
            service::new(&shared),
            accept::connections(listener),
            closing.clone().cancelled_owned(),
        );
    let mut transport = AbortOnDropHandle::new(tokio::spawn(transport));

    let mut served = Ok(());
    tokio::select! {
        () = stop => {}
        _ = terminate.recv() => {}
        _ = interrupt.recv() => {}
        () = shared.stopping.cancelled() => {}
        ended = &mut transport => {
            served = Err(ServerError::Serve(match ended {
                Ok(Ok(())) => "the listener closed".into(),
                Ok(Err(error)) => error.into(),
                Err(aborted) => aborted.into(),
            }));
        }
    }
    tracing::info!("stopping");
    shared.stopping.cancel();
    // While the listener is still open, so that no successor can have taken the place.
    drop(files);
    closing.cancel();

    let deadline = shared.settings.stop_deadline;
    let since = Instant::now();
    shared.streams.close();
    let drained = timeout(deadline, shared.streams.wait()).await;
    shared.cut_off.cancel();
    shared.reason_files.lock().tidy();
    let linger = async {
        if served.is_ok() {
            let _ = timeout(LINGER, transport).await;
        }
    };
    let ((), closed) = tokio::join!(linger, close_sink(&shared, since));
    if let Err(error) = &closed {
        // An earlier fault may be the one that is returned.
        tracing::error!("{error}");
    }
    if let Some(text) = shared.panic.get() {
        return Err(ServerError::Panic { text: text.clone() });
    }
    let drained = drained.map_err(|_| ServerError::Deadline { deadline });
    served.and(drained).and(closed)
}

/// Calls the clean-up hook, with what is left of the deadline that began at `since`.
async fn close_sink(shared: &Arc<Shared>, since: Instant) -> Result<(), ServerError> {
    let handlers = timeout(DROP_TIME, shared.streams.wait()).await;
    if handlers.is_err() {
        // The hook may count on there being no batch under way.
        tracing::warn!("`close_sink` is not called, because a handler is blocking its thread");
        return Ok(());
    }
    let deadline = shared.settings.stop_deadline;
    let shared = shared.clone();
    // On a task of its own, so that the deadline holds even if it blocks its thread.
    let hook = panic::catch(async move { shared.sinker.close_sink().await });
    let failures = StopFailures::default();
    let mut hook = AbortOnDropHandle::new(tokio::spawn(failures.collect_from(hook)));
    let left = deadline.saturating_sub(since.elapsed());
    match timeout(left.max(MIN_CLOSE_TIME), &mut hook).await {
        Ok(Ok(Ok(()))) => {}
        Ok(Ok(Err(panic))) => return Err(ServerError::ClosePanic { text: panic.text }),
        Ok(Err(aborted)) => return Err(ServerError::Serve(aborted.into())),
        // Only a warning: every message that was acknowledged is stored without it.
        Err(_) => {
            tracing::warn!(
                "`close_sink` was cut off at the stop deadline of {deadline:?}: give what it waits \
                 for a time-out, or raise `Server::with_stop_deadline`"
            );
            // It may call `fail_stop` as it is dropped.
            hook.abort();
            let _ = timeout(DROP_TIME, hook).await;
        }
    }
    failures.into_result()
}
