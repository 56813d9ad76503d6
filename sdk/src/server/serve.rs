//! The server's life: start, stop, drain.

use std::sync::{Arc, OnceLock};
use std::time::Duration;

use tokio::signal::unix::{SignalKind, signal};
use tokio::sync::watch;
use tokio::time::timeout;
use tokio_stream::wrappers::UnixListenerStream;
use tokio_util::sync::CancellationToken;
use tokio_util::task::{AbortOnDropHandle, TaskTracker};

use super::error::ServerError;
use super::settings::Settings;
use super::shared::Shared;
use super::{crash, files, service};
use crate::sinker::DynSinker;

/// Room for a whole batch of usual size, so that the engine seldom waits for a window update.
const WINDOW: u32 = 8 << 20;
/// A message that arrives within one HTTP/2 frame needs no copy.
const HTTP2_FRAME: u32 = 1 << 20;
/// How long the last answers get to reach a peer that does not close its connection.
const LINGER: Duration = Duration::from_secs(2);

pub(super) async fn serve(
    sinker: Box<DynSinker<'static>>,
    settings: Settings,
    stop: impl Future<Output = ()>,
) -> Result<(), ServerError> {
    // Before the files appear, so that whoever sees them can already stop the server cleanly.
    let listen = |kind| signal(kind).map_err(|error| ServerError::Serve(error.into()));
    let mut terminate = listen(SignalKind::terminate())?;
    let mut interrupt = listen(SignalKind::interrupt())?;
    crash::record_backtraces();
    keep_freed_memory();

    let (listener, files) = files::create(&settings).await?;
    tracing::info!(role = %settings.role, socket = ?settings.socket_file, "serving");
    let shared = Arc::new(Shared {
        sinker,
        settings,
        stopping: CancellationToken::new(),
        cut_off: CancellationToken::new(),
        conversations: TaskTracker::new(),
        orphans: watch::Sender::new(()),
        panic: OnceLock::new(),
    });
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
            UnixListenerStream::new(listener),
            closing.clone().cancelled_owned(),
        );
    let mut transport = AbortOnDropHandle::new(tokio::spawn(transport));

    tokio::select! {
        () = stop => {}
        _ = terminate.recv() => {}
        _ = interrupt.recv() => {}
        () = shared.stopping.cancelled() => {}
        ended = &mut transport => {
            let error = ended.map_or_else(|e| Some(e.into()), |result| result.err().map(Into::into));
            return Err(ServerError::Serve(error.unwrap_or("the listener closed".into())));
        }
    }
    tracing::info!("stopping");
    shared.stopping.cancel();
    // While the listener is still open, so that no successor can have taken the place.
    drop(files);
    closing.cancel();

    let deadline = shared.settings.stop_deadline;
    shared.conversations.close();
    let drained = timeout(deadline, shared.conversations.wait()).await;
    shared.cut_off.cancel();
    let _ = timeout(LINGER, async {
        tokio::join!(transport, shared.conversations.wait())
    })
    .await;
    match shared.panic.get() {
        Some(text) => Err(ServerError::Panic { text: text.clone() }),
        None => drained.map_err(|_| ServerError::Deadline { deadline }),
    }
}

/// glibc hands the memory of each large batch back to the kernel, and faults it in again for the
/// next, which can double a sink's CPU time. Once it has seen a block of this size freed, it keeps
/// up to twice as much. The block is never touched, and other allocators ignore it.
fn keep_freed_memory() {
    drop(std::hint::black_box(Vec::<u8>::with_capacity(8 << 20)));
}
