use std::collections::HashMap;
use std::fs::File;
use std::io::{self, Read};
use std::path::{Path, PathBuf};

use super::file::{self, Class, FOLDER, MAX_BYTES, Name};
use super::key::key;
use super::writer::Writer;
use crate::telemetry::warn_throttled;
use crate::{Datum, Outcome};

/// The reasons that a primary sink has left in its socket directory, for a tool that plays the
/// engine. A fallback sink does not need this: it has [`Datum::fallback_reason`].
///
/// ```
/// use udsink::testing::{self, Reasons};
/// use udsink::{Datum, Outcome};
///
/// # let dir = tempfile::tempdir()?;
/// # let socket_dir = dir.path();
/// let datum = Datum::from(testing::request("seven"));
/// let outcome = Outcome::fallback_because("not a number").with_kind("mapping");
/// Reasons::leave(socket_dir, &datum, &outcome)?;
///
/// assert_eq!(Reasons::open(socket_dir).fallback(&datum), outcome);
/// # Ok::<(), std::io::Error>(())
/// ```
///
/// It sees the files that were there when it was opened. So open one after the primary sink has
/// answered a batch, and use it before you send the next new batch.
#[derive(Debug)]
pub struct Reasons {
    folder: PathBuf,
    /// Oldest first. A batch's reasons are nearly always in the newest few.
    unread: Vec<Name>,
    /// How many more bytes may be read, whatever has been put in the folder.
    bytes_left: u64,
    found: HashMap<u64, Outcome>,
}

impl Reasons {
    /// Notes which files there are in the directory that holds the sinks' sockets.
    pub fn open(socket_dir: &Path) -> Self {
        let folder = socket_dir.join(FOLDER);
        let unread = file::list(&folder).unwrap_or_else(|error| {
            warn_if_denied(&folder, &error);
            Vec::new()
        });
        Self {
            folder,
            unread,
            bytes_left: 2 * MAX_BYTES as u64,
            found: HashMap::new(),
        }
    }

    /// A fallback with the text and the kind that were left for this message. If none can be read,
    /// it is a plain [`Outcome::fallback`].
    pub fn fallback(&mut self, datum: &Datum) -> Outcome {
        let key = key(datum);
        while !self.found.contains_key(&key)
            && let Some(name) = self.unread.pop()
        {
            self.read(name);
        }
        self.found.get(&key).cloned().unwrap_or(Outcome::fallback())
    }

    /// Leaves a fallback's reason as a primary sink's server does, for a test of such a tool.
    ///
    /// # Errors
    ///
    /// The directory is full or cannot be written to.
    pub fn leave(socket_dir: &Path, datum: &Datum, fallback: &Outcome) -> io::Result<()> {
        let written = Writer::new(socket_dir).write(Class::Fallback, &[(datum, fallback)]);
        written.map(drop)
    }

    fn read(&mut self, name: Name) {
        let mut bytes = Vec::new();
        let read = File::open(name.path(&self.folder))
            .and_then(|file| file.take(self.bytes_left).read_to_end(&mut bytes));
        if let Err(error) = read {
            warn_if_denied(&self.folder, &error);
        }
        self.bytes_left -= bytes.len() as u64;
        for (key, fallback) in file::decode(name.class, &bytes) {
            self.found.entry(key).or_insert(fallback);
        }
    }
}

/// Other errors are usual: there may be no folder yet, and the writer removes old files.
fn warn_if_denied(folder: &Path, error: &io::Error) {
    if error.kind() == io::ErrorKind::PermissionDenied {
        warn_throttled!(
            "messages lack their reasons, because this user may not read {}: give the pod an \
             `fsGroup`, or run the primary and the fallback sink as the same user",
            folder.display()
        );
    }
}
