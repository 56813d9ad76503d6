use std::collections::VecDeque;
use std::future::poll_fn;
use std::task::{self, Poll, ready};

use tokio::sync::mpsc;

use super::context::Context;
use crate::datum::Datum;

/// One batch, which may still be arriving.
#[derive(Debug)]
pub struct Datums {
    context: Context,
    arrived: VecDeque<Datum>,
    /// `None` once the end of the batch has arrived.
    coming: Option<mpsc::UnboundedReceiver<Chunk>>,
}

/// The engine went away before the batch was whole. It will send all of it again, and nobody will
/// read the outcomes.
#[derive(Debug, Clone, Copy, PartialEq, Eq, thiserror::Error)]
#[error("the engine went away before the batch was whole")]
#[non_exhaustive]
pub struct Lost;

/// Datums travel in the runs in which they were read, because a send for each would cost more
/// than decoding it.
#[derive(Debug)]
struct Chunk {
    datums: Vec<Datum>,
    is_last: bool,
}

/// The sending end of [`Datums`]. Dropping it before the last chunk loses the batch.
///
/// It never pushes back, because the engine reads nothing until it has sent the whole batch.
/// The server's limits on a batch bound it.
#[derive(Debug)]
pub(crate) struct Feed(mpsc::UnboundedSender<Chunk>);

impl Feed {
    pub(crate) fn send(&self, datums: Vec<Datum>, is_last: bool) {
        // A sinker that has stopped reading is found out by the number of its outcomes.
        let _ = self.0.send(Chunk { datums, is_last });
    }
}

impl Context {
    /// A whole batch in this context, for a combinator to hand to an inner sinker.
    pub fn datums(&self, datums: Vec<Datum>) -> Datums {
        Datums::whole(self.clone(), datums)
    }
}

impl Datums {
    /// The next datum, or `None` at the end of the batch. It is safe to cancel.
    pub async fn next(&mut self) -> Result<Option<Datum>, Lost> {
        poll_fn(|cx| self.poll_next(cx)).await
    }

    /// Waits for the end of the batch, and returns all that has not been read yet.
    ///
    /// The server may then call the sinker for its next batch only once all of that has arrived.
    pub async fn collect(mut self) -> Result<Vec<Datum>, Lost> {
        self.context.note_collected();
        let mut all = Vec::from(std::mem::take(&mut self.arrived));
        while let Some(chunk) = poll_fn(|cx| self.poll_chunk(cx)).await? {
            all.extend(chunk);
        }
        Ok(all)
    }

    /// What surrounds the batch.
    pub fn context(&self) -> &Context {
        &self.context
    }

    /// Whether the end of the batch is known to have arrived.
    pub(super) fn has_arrived(&self) -> bool {
        self.coming.is_none()
    }

    /// Whether the whole batch has been read.
    pub(super) fn is_drained(&self) -> bool {
        self.has_arrived() && self.arrived.is_empty()
    }

    fn whole(context: Context, datums: Vec<Datum>) -> Self {
        Self {
            context,
            arrived: datums.into(),
            coming: None,
        }
    }

    pub(crate) fn starting_with(context: Context, first: Vec<Datum>) -> (Self, Feed) {
        let (feed, coming) = mpsc::unbounded_channel();
        let mut datums = Self::whole(context, first);
        datums.coming = Some(coming);
        (datums, Feed(feed))
    }

    fn poll_next(&mut self, cx: &mut task::Context<'_>) -> Poll<Result<Option<Datum>, Lost>> {
        while self.arrived.is_empty()
            && let Some(chunk) = ready!(self.poll_chunk(cx))?
        {
            self.arrived = chunk.into();
        }
        Poll::Ready(Ok(self.arrived.pop_front()))
    }

    /// Takes one more chunk, unless the last has come.
    fn poll_chunk(&mut self, cx: &mut task::Context<'_>) -> Poll<Result<Option<Vec<Datum>>, Lost>> {
        let Some(coming) = &mut self.coming else {
            return Poll::Ready(Ok(None));
        };
        let chunk = ready!(coming.poll_recv(cx)).ok_or(Lost)?;
        if chunk.is_last {
            self.coming = None;
        }
        Poll::Ready(Ok(Some(chunk.datums)))
    }
}
