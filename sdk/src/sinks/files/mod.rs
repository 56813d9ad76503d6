//! Records in files. No file stays open between batches: each write locks its file and takes it as
//! it finds it, which is what lets streams, replicas and restarts share it.

mod append;
mod columns;
mod commit;
mod disk;
mod format;
mod job;
mod name;
mod seen;
mod tail;

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;
use std::{fmt, io};

use async_trait::async_trait;
use bytes::Bytes;
use tokio::sync::mpsc;

pub use format::{Csv, Format};

use super::SetupError;
use super::blocking::Blocking;
use super::encode::{self, Encoder};
use crate::{BoxError, Datum, Datums, OnPoison, Outcomes, Response, SinkRequest, Sinker, convert};

/// Syncs that run side by side share the file system's commits. This also bounds the open files.
const JOBS: usize = 16;

/// Writes messages to one file, or to a file for each key path. Needs the feature `files`.
///
/// ```no_run
/// use udsink::sinks::{Files, Format};
///
/// let sink = Files::by_key("/data", Format::JsonLines)?.rotate_at(100 << 20);
/// # Ok::<(), udsink::BoxError>(())
/// ```
///
/// **Success means synced:** the file, once in a batch, and any new directory entry. A write or a
/// sync that fails is taken back, and its messages fail. After a crash, a record may be there twice.
///
/// A file that ends in half a record, as a crash can leave it, has that half moved to `FILE+torn`
/// before the next is appended. Streams and replicas take turns by `flock`, so a shared volume must
/// support that.
#[must_use]
pub struct Files {
    encoder: Encoder,
    /// The one file, unless there is one for each key path.
    single: Option<PathBuf>,
    settings: Arc<Settings>,
    seen: Arc<seen::Seen>,
    blocking: Blocking,
}

#[derive(Debug, Clone)]
struct Settings {
    /// The directory that holds every file, however deep.
    root: PathBuf,
    format: Format,
    max_len: u64,
    period: Option<Duration>,
    latest_only: bool,
    on_poison: OnPoison,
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
    /// The keys `eu` and `tea` give `eu/tea.jsonl`, `.txt` or `.csv`. All but letters, digits and
    /// `_-.@=` is percent-encoded, so that no key leaves the root or takes another's file, if the
    /// volume tells upper case from lower. An empty key is `+empty`, and no keys are `+none`. A
    /// name of over 200 bytes, or a path of over 1,000, is poison.
    pub fn by_key(root: impl AsRef<Path>, format: impl Into<Format>) -> Result<Self, SetupError> {
        Self::at(root.as_ref(), |root| Self::new(root, None, format.into()))
    }

    /// Writes what `encoder` makes of each message, instead of its value. For JSON Lines and CSV,
    /// that must be JSON.
    pub fn encoder<T: Into<Bytes> + 'static, E: Into<BoxError> + 'static>(
        mut self,
        encoder: impl Fn(&Datum) -> Result<T, E> + Send + Sync + 'static,
    ) -> Self {
        self.encoder = encode::encoder(encoder);
        self
    }

    /// Rotates a file before it would pass this many bytes. A larger message gets a file to itself.
    ///
    /// Rotation renames `tea.csv` like `tea+20250131T120000.000000Z.csv`, after the present time.
    /// That file is never written again, and never deleted.
    pub fn rotate_at(self, bytes: u64) -> Self {
        self.with(|settings| settings.max_len = bytes)
    }

    /// Rotates a file at its first write in each period, so that none spans a longer time. Periods
    /// count from 1970: an hour starts on the hour, and a day at midnight UTC.
    pub fn rotate_every(self, period: Duration) -> Self {
        self.with(|settings| settings.period = Some(period))
    }

    /// Keeps only the latest message of each file, and so **overwrites** the others. The file is
    /// replaced atomically, and never rotated.
    pub fn latest_only(self) -> Self {
        self.with(|settings| settings.latest_only = true)
    }

    /// Chooses what becomes of poison.
    pub fn on_poison(self, policy: OnPoison) -> Self {
        self.with(|settings| settings.on_poison = policy)
    }

    fn at(path: &Path, open: impl FnOnce(&Path) -> io::Result<Self>) -> Result<Self, SetupError> {
        let opened = std::path::absolute(path).and_then(|path| open(&path));
        opened.map_err(|source| SetupError {
            action: format!("write to {path:?}"),
            source,
        })
    }

    fn new(root: &Path, single: Option<&Path>, format: Format) -> io::Result<Self> {
        format.check()?;
        disk::create_root(root)?;
        disk::check_writable(single.filter(|path| path.exists()).unwrap_or(root))?;
        Ok(Self {
            encoder: encode::encoder(convert::bytes),
            single: single.map(Path::to_owned),
            settings: Arc::new(Settings {
                root: root.to_owned(),
                format,
                max_len: u64::MAX,
                period: None,
                latest_only: false,
                on_poison: OnPoison::default(),
            }),
            seen: Arc::default(),
            blocking: Blocking::new(JOBS),
        })
    }

    fn with(mut self, change: impl FnOnce(&mut Settings)) -> Self {
        change(Arc::make_mut(&mut self.settings));
        self
    }
}

#[async_trait]
impl Sinker for Files {
    async fn sink(&self, input: mpsc::Receiver<SinkRequest>) -> Vec<Response> {
        crate::via_datums(self, input).await
    }

    async fn sink_datums(&self, datums: Datums) -> Outcomes {
        match datums.collect().await {
            Ok(datums) => self.commit(datums).await,
            Err(_) => Outcomes::default(),
        }
    }
}

impl fmt::Debug for Files {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Files")
            .field("single", &self.single)
            .field("settings", &self.settings)
            .finish_non_exhaustive()
    }
}
