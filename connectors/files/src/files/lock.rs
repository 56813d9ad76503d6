//! A file's `flock`, and the bounded wait for it.

use std::fs::{self, File, Metadata};
use std::io::{self, ErrorKind};
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::time::{Duration, Instant};

use rustix::fs::{FlockOperation, flock};
use rustix::io::Errno;
use tokio_util::sync::{CancellationToken, DropGuard};
use udsink_core::Context;

use super::disk;
use super::settings::Settings;

/// A file whose job starts late, or during a stop, can still wait out a replica's write.
const MIN_WAIT: Duration = Duration::from_millis(100);
/// A blocking `flock` has no time-out, so the lock is polled.
const FIRST_PAUSE: Duration = Duration::from_micros(100);
const MAX_PAUSE: Duration = Duration::from_millis(5);

/// What ends a batch's waits. Its files share the time, so that many locked ones do not add up.
#[derive(Clone)]
pub(super) struct Wait {
    start: Instant,
    timeout: Duration,
    context: Context,
    /// Fires when nobody waits for the batch any more.
    abandoned: CancellationToken,
}

impl Wait {
    /// Dropping the guard abandons the batch.
    pub(super) fn new(timeout: Duration, context: Context) -> (Self, DropGuard) {
        let abandoned = CancellationToken::new();
        let guard = abandoned.clone().drop_guard();
        let start = Instant::now();
        (
            Self {
                start,
                timeout,
                context,
                abandoned,
            },
            guard,
        )
    }

    /// Opens or creates the file at `path`, which is the caller's alone until it is closed.
    pub(super) fn lock(&self, settings: &Settings, path: &Path) -> io::Result<(File, Metadata)> {
        let since = Instant::now();
        let mut pause = FIRST_PAUSE;
        loop {
            let locked = try_lock(settings, path)?;
            // Its retry may have had the lock first, and this would put older records after newer.
            if self.abandoned.is_cancelled() {
                return Err(io::Error::other("the batch was given up while it waited"));
            }
            if let Some(locked) = locked {
                return Ok(locked);
            }
            if since.elapsed() >= MIN_WAIT {
                self.check()?;
            }
            std::thread::sleep(pause);
            pause = MAX_PAUSE.min(pause * 2);
        }
    }

    fn check(&self) -> io::Result<()> {
        let timeout = self.timeout;
        let cause = match (self.start.elapsed() >= timeout, self.context.is_stopping()) {
            (true, _) => format!(
                "another writer still holds its lock after {timeout:?}: find it with `lslocks`, \
                 or raise `lock_timeout`"
            ),
            (_, true) => "another writer holds its lock, and the sink is stopping".to_owned(),
            _ => return Ok(()),
        };
        Err(io::Error::new(ErrorKind::TimedOut, cause))
    }
}

/// Opens the file anew each time, so that moving a stuck one away ends the wait.
fn try_lock(settings: &Settings, path: &Path) -> io::Result<Option<(File, Metadata)>> {
    let root = &settings.root;
    let open = || disk::open(path, settings.is_private);
    let file = match open() {
        Err(error) if error.kind() == ErrorKind::NotFound => {
            if !root.exists() {
                disk::create_root(root)?;
            }
            disk::create_directory(path.parent().unwrap_or(root), settings.is_private)?;
            open()?
        }
        opened => opened?,
    };
    match flock(&file, FlockOperation::NonBlockingLockExclusive) {
        Err(Errno::WOULDBLOCK | Errno::INTR) => return Ok(None),
        locked => locked?,
    }
    let locked = file.metadata()?;
    disk::check_regular(&locked)?;
    // The lock's last holder may have renamed the file.
    match fs::metadata(path) {
        Ok(named) if named.ino() == locked.ino() => Ok(Some((file, locked))),
        Err(error) if error.kind() != ErrorKind::NotFound => Err(error),
        _ => Ok(None),
    }
}
