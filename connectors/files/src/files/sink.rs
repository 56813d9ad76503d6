use std::path::Path;
use std::sync::Arc;
use std::time::Duration;
use std::{fmt, io};

use async_trait::async_trait;
use bytes::Bytes;
use tokio::sync::mpsc;
use udsink_core::connector::{SetupError, check_durable};
use udsink_core::{
    Batch, BoxError, BoxSinker, Datum, Datums, OnPoison, Outcomes, Response, Retry, SinkRequest,
    Sinker, convert,
};

use super::commit::{Committer, Entry};
use super::disk;
use super::format::Format;
use super::settings::Settings;
use crate::encode::{self, Encoder};

/// How long a batch's writes may take, besides the wait for locks.
const WRITE_TIMEOUT: Duration = Duration::from_secs(60);

/// Writes messages to one file, or to files named after their keys. Needs the feature `files`.
///
/// ```
/// use udsink::sinks::{Files, Format};
/// use udsink::testing;
///
/// # #[tokio::main(flavor = "current_thread")] async fn main() -> Result<(), udsink::BoxError> {
/// # let scratch = tempfile::tempdir()?;
/// # let root = scratch.path();
/// let sink = Files::by_key(root, Format::JsonLines)?.rotate_at(100 << 20);
/// testing::send(&sink, [testing::request(r#"{"order":1}"#).keys(["eu", "tea"])]).await;
/// assert_eq!(std::fs::read_to_string(root.join("eu/tea.jsonl"))?, "{\"order\":1}\n");
/// # Ok(()) }
/// ```
///
/// **Success means synced to the disk.** Each batch syncs each of its files once, so larger batches
/// with fewer keys are faster. If a write or a sync fails, it is undone, and only that file's
/// messages are [tried again](Retry). The manual's page on the ready-made sinks says what a crash, a full disk and
/// logrotate do to the files.
///
/// Only their owner and group can read the files, unless they are
/// [`world_readable`](Self::world_readable). In a Numaflow pod, the constructors fail if the
/// directory is not on a [persistent volume](udsink_core::connector::check_durable).
///
/// # Traps
///
/// - A record may be in a file twice, because a batch that was written but not acknowledged is sent
///   again.
/// - Streams and replicas take turns on a file with `flock`. If a shared volume's locks do not work
///   across nodes, give each replica its own directory, named after
///   [`Pod::replica`](udsink_core::Pod::replica).
/// - The sink never deletes a file, so watch the volume's free space.
#[must_use]
pub struct Files {
    settings: Settings,
    encoder: Encoder,
    sinker: BoxSinker,
}

impl Files {
    /// Writes every message to the file at `path`. Its directory is created now.
    pub fn single(path: impl AsRef<Path>, format: impl Into<Format>) -> Result<Self, SetupError> {
        Self::at(path.as_ref(), |path| match path.parent() {
            Some(root) if path.file_name().is_some() && !path.is_dir() => {
                Self::new(root, Some(path), format.into())
            }
            _ => Err(io::ErrorKind::IsADirectory.into()),
        })
    }

    /// Writes a file for each key path under `root`, which is created now.
    ///
    /// The last key names the file, and each key before it names a directory. Every character other
    /// than letters, digits and `_-.@=` is percent-encoded, and so is a `.` or `-` at a key's start.
    /// So no key can point outside the root. Different keys get different files, unless the volume
    /// ignores case, as macOS and SMB do by default.
    ///
    /// | Keys | File under the root |
    /// |---|---|
    /// | `["eu", "tea"]` | `eu/tea.csv` |
    /// | `["eu/tea"]` | `eu%2Ftea.csv` |
    /// | `["../x"]` | `%2E.%2Fx.csv` |
    /// | `["a.csv", "b"]` | `a%2Ecsv/b.csv`, clear of the file of `["a"]` |
    /// | `[""]`, and no keys | `+empty.csv`, and `+none.csv` |
    /// | over 200 bytes in one name, or 1,000 in all | none: poison |
    pub fn by_key(root: impl AsRef<Path>, format: impl Into<Format>) -> Result<Self, SetupError> {
        Self::at(root.as_ref(), |root| Self::new(root, None, format.into()))
    }

    /// Writes what `encoder` makes of each message, instead of its value. For JSON Lines and CSV,
    /// that must be JSON.
    pub fn encoder<T: Into<Bytes> + 'static, E: Into<BoxError> + 'static>(
        self,
        encoder: impl Fn(&Datum) -> Result<T, E> + Send + Sync + 'static,
    ) -> Self {
        Self::build(self.settings, encode::encoder(encoder))
    }

    /// Rotates a file before it would pass this many bytes. A larger message gets a file to itself.
    ///
    /// Rotation renames `tea.csv` like `tea+20250131T120000.000000Z.csv`, after the present time.
    /// That file is never written again, so it is safe to move away.
    pub fn rotate_at(self, bytes: u64) -> Self {
        self.with(|settings| settings.max_len = bytes)
    }

    /// Rotates a file at its first write in each period, so that a file holds one period's messages.
    /// Periods are counted from 1970: an hour starts on the hour, and a day at midnight UTC. A file
    /// that gets no more messages is not rotated.
    pub fn rotate_every(self, period: Duration) -> Self {
        self.with(|settings| settings.period = Some(period))
    }

    /// Keeps only the latest message of each file, and so **overwrites** the others. The file is
    /// replaced atomically, and never rotated. In CSV, each message brings its own header.
    pub fn latest_only(self) -> Self {
        self.with(|settings| settings.latest_only = true)
    }

    /// Sets how long a batch waits for files whose `flock` another process holds: 10 s by default.
    ///
    /// Then the writes to those files fail, and the others do not. A stop ends the wait sooner.
    /// The sink always waits at least 0.1 s for a file, so that another replica can finish a write.
    pub fn lock_timeout(self, time: Duration) -> Self {
        self.with(|settings| settings.lock_timeout = time)
    }

    /// Leaves the files' permissions to the process's umask, which usually lets **every user read
    /// the payloads**.
    ///
    /// By default only a file's owner and its group have access. The sink also takes other users'
    /// permissions off an existing file when it writes to it.
    pub fn world_readable(self) -> Self {
        self.with(|settings| settings.is_private = false)
    }

    /// Chooses what becomes of poison.
    pub fn on_poison(self, policy: OnPoison) -> Self {
        self.with(|settings| settings.on_poison = policy)
    }

    /// Changes how a write that failed is tried again.
    pub fn retry(self, retry: Retry) -> Self {
        self.with(|settings| settings.retry = retry)
    }

    fn at(path: &Path, open: impl FnOnce(&Path) -> io::Result<Self>) -> Result<Self, SetupError> {
        let opened = std::path::absolute(path).and_then(|path| open(&path));
        opened.map_err(|source| {
            SetupError::new(format!("write to {path:?}"), disk::with_remedy(source))
        })
    }

    fn new(root: &Path, single: Option<&Path>, format: Format) -> io::Result<Self> {
        format.check()?;
        check_durable(root)?;
        // The file may be a link to another volume.
        single.map_or(Ok(()), check_durable)?;
        disk::create_root(root)?;
        disk::check_writable(single.filter(|path| path.exists()).unwrap_or(root))?;
        let settings = Settings {
            root: root.to_owned(),
            single: single.map(Path::to_owned),
            format,
            max_len: u64::MAX,
            period: None,
            latest_only: false,
            lock_timeout: Duration::from_secs(10),
            is_private: true,
            on_poison: OnPoison::default(),
            retry: Retry::default(),
        };
        Ok(Self::build(settings, encode::encoder(convert::bytes)))
    }

    fn with(mut self, change: impl FnOnce(&mut Settings)) -> Self {
        change(&mut self.settings);
        Self::build(self.settings, self.encoder)
    }

    fn build(settings: Settings, encoder: Encoder) -> Self {
        let shared = Arc::new(settings.clone());
        let committer = Arc::new(Committer::new(shared.clone()));
        let convert = {
            let encoder = encoder.clone();
            move |datum: &Datum| Entry::new(datum, &shared, &encoder)
        };
        let commit = {
            let committer = committer.clone();
            async move |batch: Batch<Entry>| Ok(committer.commit(batch).await)
        };
        // The path tells a process's sinks apart in logs and metrics.
        let path = settings.single.as_ref().unwrap_or(&settings.root);
        let sinker = udsink_core::batch(convert, commit)
            .name(format!("Files({})", path.display()))
            .on_poison(settings.on_poison)
            .retry(settings.retry.clone())
            .timeout(settings.lock_timeout.saturating_add(WRITE_TIMEOUT))
            .on_close(async move || committer.blocking.idle().await);
        Self {
            settings,
            encoder,
            sinker: Box::new(sinker),
        }
    }
}

#[async_trait]
impl Sinker for Files {
    async fn sink(&self, input: mpsc::Receiver<SinkRequest>) -> Vec<Response> {
        self.sinker.sink(input).await
    }

    async fn sink_datums(&self, datums: Datums) -> Outcomes {
        self.sinker.sink_datums(datums).await
    }

    /// Waits for any write that has outlived its batch, as after a time-out.
    async fn close_sink(&self) {
        self.sinker.close_sink().await;
    }
}

impl fmt::Debug for Files {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Files")
            .field("settings", &self.settings)
            .finish_non_exhaustive()
    }
}
