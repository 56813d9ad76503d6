//! Reads the bodies of replies, within one bound on memory.

use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use reqwest::Response;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};
use tokio::time::{Instant, timeout_at};

/// How much of any reply is read. The limit on calls bounds these.
const START_LEN: usize = 64 << 10;
/// The limit on a body that is needed whole.
pub(crate) const WHOLE_LEN: usize = 16 << 20;
/// What the bodies that are longer than `START_LEN` may hold together.
const SHARED_LEN: usize = 64 << 20;
/// How long to wait for a body that is not needed whole.
const PATIENCE: Duration = Duration::from_secs(2);

pub(crate) struct Downloads {
    /// A permit for each byte.
    room: Arc<Semaphore>,
}

#[derive(Default)]
pub(crate) struct Body {
    pub(crate) bytes: Vec<u8>,
    /// A long body's share of the bound.
    room: Option<OwnedSemaphorePermit>,
}

/// Why a body that is needed whole could not be read.
#[derive(Debug)]
pub(crate) enum Unread {
    BrokeOff(reqwest::Error),
    TooLong,
}

impl Downloads {
    pub(crate) fn new() -> Self {
        let room = Arc::new(Semaphore::new(SHARED_LEN));
        Self { room }
    }

    /// Reads all of a body that `is_needed`, which is asked with what has come so far.
    ///
    /// Of any other body it reads the start, for the error's text, and because a connection can be
    /// used again only after its reply has ended.
    pub(crate) async fn read(
        &self,
        mut response: Response,
        is_needed: impl Fn(&[u8]) -> bool,
    ) -> Result<Body, Unread> {
        let stated_len = response.content_length();
        let deadline = Instant::now() + PATIENCE;
        let mut body = Body::default();
        while let Some(chunk) = next(&mut response, is_needed(&body.bytes), deadline).await? {
            let mut rest = &chunk[..];
            if body.room.is_none() {
                let fitting = rest.len().min(START_LEN - body.bytes.len());
                body.bytes.extend_from_slice(&rest[..fitting]);
                rest = &rest[fitting..];
                if rest.is_empty() {
                    continue;
                }
                if !is_needed(&body.bytes) {
                    break;
                }
                self.make_room(&mut body, stated_len).await?;
            }
            if body.bytes.len() + rest.len() > WHOLE_LEN {
                return Err(Unread::TooLong);
            }
            body.bytes.extend_from_slice(rest);
        }
        if let Some(room) = &mut body.room {
            body.bytes.shrink_to_fit();
            let unused = room.num_permits().saturating_sub(body.bytes.len());
            drop(room.split(unused));
        }
        Ok(body)
    }

    /// All at once, because replies that each held a part and waited for more could deadlock.
    async fn make_room(&self, body: &mut Body, stated_len: Option<u64>) -> Result<(), Unread> {
        let len = stated_len.unwrap_or(WHOLE_LEN as u64);
        if len > WHOLE_LEN as u64 {
            return Err(Unread::TooLong);
        }
        body.room = self.room.clone().acquire_many_owned(len as u32).await.ok();
        let missing = usize::saturating_sub(len as usize, body.bytes.len());
        body.bytes.reserve_exact(missing);
        Ok(())
    }
}

/// A body that is not needed ends at the deadline, or where it breaks off.
async fn next(
    response: &mut Response,
    is_needed: bool,
    deadline: Instant,
) -> Result<Option<Bytes>, Unread> {
    if is_needed {
        return response.chunk().await.map_err(Unread::BrokeOff);
    }
    match timeout_at(deadline, response.chunk()).await {
        Ok(Ok(chunk)) => Ok(chunk),
        _ => Ok(None),
    }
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
        let body = read(START_LEN + 1).await.unwrap();
        assert_eq!(body.bytes.len(), START_LEN + 1);
    }
}
