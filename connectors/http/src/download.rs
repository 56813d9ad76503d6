//! Reads the bodies of replies, within one bound on memory.

use std::time::Duration;

use reqwest::Response;
use tokio::sync::{Semaphore, SemaphorePermit};
use tokio::time::{Instant, timeout_at};

use udsink_core::connector::describe;

/// How much of any reply is read. The limit on calls bounds these.
const START_LEN: usize = 64 << 10;
/// The limit on a body that is needed whole.
const WHOLE_LEN: usize = 16 << 20;
/// What the bodies that are longer than `START_LEN` may hold together.
const SHARED_LEN: usize = 64 << 20;
/// How long to wait for a body that is not needed whole.
const PATIENCE: Duration = Duration::from_secs(2);

pub(super) struct Downloads {
    /// A permit for each byte.
    room: Semaphore,
}

impl Downloads {
    pub(super) fn new() -> Self {
        let room = Semaphore::new(SHARED_LEN);
        Self { room }
    }

    /// Reads all of a body that `is_needed`, which is asked with what has come so far. Keep the
    /// permit for as long as the body.
    ///
    /// Of any other body it reads the start, for the error's text, and because a connection can be
    /// used again only after its reply has ended.
    pub(super) async fn read(
        &self,
        mut response: Response,
        is_needed: impl Fn(&[u8]) -> bool,
    ) -> Result<(Vec<u8>, Option<SemaphorePermit<'_>>), String> {
        let (stated_len, deadline) = (response.content_length(), Instant::now() + PATIENCE);
        let (mut body, mut permit) = (Vec::new(), None);
        loop {
            let chunk = match is_needed(&body) {
                true => response.chunk().await.map_err(|error| {
                    format!("the reply broke off: {}", describe(&error.without_url()))
                })?,
                false => (timeout_at(deadline, response.chunk()).await.ok())
                    .and_then(|chunk| chunk.ok().flatten()),
            };
            let Some(chunk) = chunk else {
                return Ok((body, permit));
            };
            let mut rest = &chunk[..];
            if permit.is_none() {
                let start;
                (start, rest) = rest.split_at(rest.len().min(START_LEN - body.len()));
                body.extend_from_slice(start);
                if rest.is_empty() {
                    continue;
                }
                if !is_needed(&body) {
                    return Ok((body, None));
                }
                // All at once: replies that each held a part and waited for more could deadlock.
                let len = stated_len.unwrap_or(WHOLE_LEN as u64);
                if len > WHOLE_LEN as u64 {
                    return Err(too_long());
                }
                permit = self.room.acquire_many(len as u32).await.ok();
                body.reserve_exact((len as usize).saturating_sub(body.len()));
            }
            if body.len() + rest.len() > WHOLE_LEN {
                return Err(too_long());
            }
            body.extend_from_slice(rest);
        }
    }
}

fn too_long() -> String {
    let mib = WHOLE_LEN >> 20;
    format!("the reply is over {mib} MiB: send smaller chunks, or ask the server for less")
}

#[cfg(test)]
mod tests {
    use futures_util::FutureExt;

    use super::*;

    #[tokio::test]
    async fn a_long_reply_waits_for_room_and_a_short_one_does_not() {
        let downloads = Downloads::new();
        let read = |len| downloads.read(http::Response::new(vec![0; len]).into(), |_| true);
        let mut held = Vec::new();
        for _ in 0..SHARED_LEN / WHOLE_LEN {
            held.push(read(WHOLE_LEN).await.unwrap());
        }
        assert!(read(START_LEN).now_or_never().is_some());
        assert!(read(START_LEN + 1).now_or_never().is_none());
        held.pop();
        assert_eq!(read(START_LEN + 1).await.unwrap().0.len(), START_LEN + 1);
    }
}
