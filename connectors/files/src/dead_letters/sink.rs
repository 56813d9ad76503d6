use std::fs::DirBuilder;
use std::os::unix::fs::DirBuilderExt;
use std::path::Path;
use std::time::Duration;

use async_trait::async_trait;
use tokio::sync::mpsc;
use udsink_core::connector::SetupError;
use udsink_core::{Datums, OnPoison, Outcomes, Pod, Response, SinkRequest, Sinker};

use super::line;
use crate::files::{Files, Format};

/// A fallback sink that keeps each message whole, with the reason why it was diverted. Needs the
/// feature `dead-letters`.
///
/// Each message becomes a line of JSON. `udsink run --format records` replays it byte for byte. The
/// manual's page on dead letters has the format, and recipes to count and replay them.
///
/// ```
/// use udsink::{sinks::DeadLetters, testing};
///
/// # #[tokio::main(flavor = "current_thread")] async fn main() -> Result<(), udsink::BoxError> {
/// # let scratch = tempfile::tempdir()?;
/// # let directory = scratch.path();
/// let sink = DeadLetters::new(directory)?.rotate_at(100 << 20);
/// let diverted = testing::request("-1").fallback_reason("the price is -1").fallback_kind("negative");
/// testing::send(&sink, [diverted]).await;
///
/// let line = std::fs::read_to_string(directory.join("dead-letters.jsonl"))?;
/// assert!(line.contains(r#""value_base64":"LTE=""#));
/// assert!(line.contains(r#""error_kind":"negative","error":"the price is -1""#));
/// # Ok(()) }
/// ```
///
/// It accepts every message. It writes as [`Files`] does: success means synced to the disk, and a
/// message fails only if the volume does. The files hold payloads and headers unencrypted. Only
/// their owner and group can read them.
///
/// It never deletes a file, and a full volume holds up the vertex. Watch the free space.
#[derive(Debug)]
#[must_use]
pub struct DeadLetters(Files);

impl DeadLetters {
    /// Writes to a file in `directory`, which is created now. In a Numaflow pod, that must be on a
    /// [persistent volume](udsink_core::connector::check_durable).
    ///
    /// The file is named after the [`Pod`]: `PIPELINE.VERTEX.REPLICA.jsonl`, with no pipeline for a
    /// MonoVertex. So vertices and replicas can share a volume without waiting for each other, and
    /// the name tells where to replay a letter. Under `udsink run` it is `local.0.jsonl`, and with
    /// no pod at all `dead-letters.jsonl`.
    pub fn new(directory: impl AsRef<Path>) -> Result<Self, SetupError> {
        let path = directory.as_ref().join(file_name(Pod::from_env()));
        // If this fails, `Files` tries again and reports why.
        let _ = DirBuilder::new()
            .recursive(true)
            .mode(0o770)
            .create(&directory);
        let files = Files::single(path, Format::JsonLines)?;
        // A fallback sink has no fallback.
        Ok(Self(files.encoder(line::encode).on_poison(OnPoison::Retry)))
    }

    /// Rotates the file before it would pass this many bytes, as [`Files::rotate_at`] does.
    pub fn rotate_at(self, bytes: u64) -> Self {
        Self(self.0.rotate_at(bytes))
    }

    /// Rotates the file at its first write in each period, as [`Files::rotate_every`] does.
    pub fn rotate_every(self, period: Duration) -> Self {
        Self(self.0.rotate_every(period))
    }
}

fn file_name(pod: Pod) -> String {
    let vertex = pod.vertex.unwrap_or_else(|| "dead-letters".to_owned());
    let replica = pod.replica.map(|replica| replica.to_string());
    let parts = [pod.pipeline, Some(vertex), replica].into_iter().flatten();
    parts.map(|part| part + ".").collect::<String>() + "jsonl"
}

#[async_trait]
impl Sinker for DeadLetters {
    async fn sink(&self, input: mpsc::Receiver<SinkRequest>) -> Vec<Response> {
        self.0.sink(input).await
    }

    async fn sink_datums(&self, datums: Datums) -> Outcomes {
        self.0.sink_datums(datums).await
    }

    async fn close_sink(&self) {
        self.0.close_sink().await;
    }
}
