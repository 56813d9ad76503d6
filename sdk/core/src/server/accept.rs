//! Takes connections, and waits while it cannot.

use std::convert::Infallible;
use std::time::Duration;

use futures_util::{Stream, stream};
use tokio::net::{UnixListener, UnixStream};

use crate::telemetry::warn_throttled;

/// The wait between two tries. The connection stays in the listener's queue meanwhile.
const BACKOFF: Duration = Duration::from_millis(100);

/// The transport would try again at once, and so spin while the process has no descriptor left.
pub(super) fn connections(
    listener: UnixListener,
) -> impl Stream<Item = Result<UnixStream, Infallible>> {
    stream::unfold(listener, |listener| async {
        Some((Ok(accept(&listener).await), listener))
    })
}

async fn accept(listener: &UnixListener) -> UnixStream {
    let mut has_warned = false;
    loop {
        match listener.accept().await {
            Ok((connection, _)) => return connection,
            Err(_) if has_warned => {}
            Err(error) => {
                has_warned = true;
                warn_throttled!(
                    "cannot accept a connection, and will keep trying: {error}; look for files or \
                     connections that are never closed, or raise `ulimit -n`"
                );
            }
        }
        tokio::time::sleep(BACKOFF).await;
    }
}
