use std::fs::{self, DirBuilder, File, Permissions};
use std::io::{self, Write};
use std::os::unix::fs::{DirBuilderExt, MetadataExt, PermissionsExt, chown};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Weak};
use std::time::SystemTime;

use udsink_proto::Role;

use super::file::{self, Class, FOLDER, MAX_BYTES, Name};
use crate::telemetry::warn_throttled;
use crate::{Datum, Outcome};

/// A file in memory takes whole pages.
const PAGE: usize = 4096;
/// How many files of a class stay when nothing holds them. A reader lists them all for each batch.
const MAX_RELEASED: usize = 512;

/// Leaves reasons in a socket directory, within [`MAX_BYTES`] for each [`Class`].
///
/// To make room it removes the class's oldest files, and those that are [`Held`] last.
#[derive(Debug)]
pub(crate) struct Writer {
    folder: PathBuf,
    fallback_socket: PathBuf,
    has_seen_fallback: bool,
    /// Oldest first.
    files: Vec<Written>,
}

/// Marks a file as still needed, until it is dropped.
#[derive(Debug)]
pub(crate) struct Held(Arc<Name>);

#[derive(Debug)]
struct Written {
    name: Name,
    size: usize,
    /// How many reasons it has. Those of an earlier process are not counted.
    reasons: usize,
    holder: Weak<Name>,
}

impl Written {
    fn is_inherited(&self) -> bool {
        self.reasons == 0
    }

    fn is_held(&self) -> bool {
        self.holder.strong_count() > 0
    }
}

impl Writer {
    /// Takes over the files that an earlier process left. It creates nothing yet.
    pub(crate) fn new(socket_dir: &Path) -> Self {
        let folder = socket_dir.join(FOLDER);
        let inherit = |name: Name| {
            let len = fs::metadata(name.path(&folder)).map_or(0, |found| found.len());
            Written {
                name,
                size: size(len.min(MAX_BYTES as u64) as usize),
                reasons: 0,
                holder: Weak::new(),
            }
        };
        let names = file::list(&folder).unwrap_or_default();
        Self {
            files: names.into_iter().map(inherit).collect(),
            folder,
            fallback_socket: socket_dir.join(Role::Fallback.socket_name()),
            has_seen_fallback: false,
        }
    }

    /// Writes one file, whose entries replace any earlier ones for the same messages. So a fallback
    /// with no reason gets an entry too, or an earlier failure's text would pass for its reason.
    pub(crate) fn write(
        &mut self,
        class: Class,
        outcomes: &[(&Datum, &Outcome)],
    ) -> io::Result<Held> {
        let (bytes, reasons) = file::encode(outcomes);
        let dropped = outcomes.len() - reasons + self.make_room(class, size(bytes.len()));
        if (self.look_for_fallback() || class == Class::Fallback) && dropped > 0 {
            warn_throttled!(
                dropped,
                "the fallback sink will lack reasons, because those in flight take more than {} \
                 MiB: shorten the errors' texts, or lower the vertex's `readBatchSize`",
                MAX_BYTES >> 20
            );
        }
        match self.create(class, &bytes, reasons) {
            Err(error) if error.kind() == io::ErrorKind::StorageFull => {
                // The volume is smaller than the bound, or something else has filled it.
                let may_go = |file: &Written| [class, Class::Failure].contains(&file.name.class);
                self.remove_if(|file| may_go(file) && !file.is_held());
                self.create(class, &bytes, reasons)
            }
            written => written,
        }
    }

    /// Removes a file that a later try has outdated.
    pub(crate) fn remove(&mut self, held: Held) {
        self.remove_if(|file| file.name == *held.0);
    }

    /// At the stop. Reasons outlive a restart, but with no fallback sink nobody would ever read the
    /// failures' texts.
    pub(crate) fn tidy(&mut self) {
        if self.look_for_fallback() {
            return;
        }
        let before = self.files.len();
        self.remove_if(|file| file.name.class == Class::Failure && !file.is_inherited());
        if self.files.len() < before {
            let _ = fs::remove_dir(&self.folder);
        }
    }

    /// Whether a fallback sink has ever been seen here. It may be restarting just now.
    fn look_for_fallback(&mut self) -> bool {
        self.has_seen_fallback = self.has_seen_fallback || self.fallback_socket.exists();
        self.has_seen_fallback
    }

    /// Returns how many reasons it removed that were still needed.
    fn make_room(&mut self, class: Class, needed: usize) -> usize {
        let of_class = || self.files.iter().filter(|file| file.name.class == class);
        let mut total = needed + of_class().map(|file| file.size).sum::<usize>();
        let mut released = of_class().filter(|file| !file.is_held()).count();
        let mut dropped = 0;
        self.remove_if(|file| {
            let is_over = total > MAX_BYTES || released > MAX_RELEASED;
            let goes = is_over && file.name.class == class && !file.is_held();
            if goes {
                total -= file.size;
                released = released.saturating_sub(1);
            }
            goes
        });
        // Only files that are held are left to take.
        self.remove_if(|file| {
            let goes = total > MAX_BYTES && file.name.class == class;
            if goes {
                total -= file.size;
                dropped += file.reasons;
            }
            goes
        });
        dropped
    }

    fn remove_if(&mut self, mut goes: impl FnMut(&Written) -> bool) {
        for file in self.files.extract_if(.., |file| goes(file)) {
            let _ = fs::remove_file(file.name.path(&self.folder));
        }
    }

    /// A reader may see the file half written, but asks about its messages only once they have been
    /// answered.
    fn create(&mut self, class: Class, bytes: &[u8], reasons: usize) -> io::Result<Held> {
        // With the time in it, servers that share a directory do not pick the same name.
        let now = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default();
        let last = self.files.last().map_or(0, |file| file.name.number);
        let number = last.saturating_add(1).max(now.as_nanos() as u64);
        let name = Name { number, class };
        let path = name.path(&self.folder);
        let mut file = match File::create_new(&path) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => self
                .create_folder()
                .and_then(|()| File::create_new(&path))?,
            created => created?,
        };
        // Whatever the umask is. Some file systems have no modes.
        let _ = file.set_permissions(Permissions::from_mode(0o640));
        file.write_all(bytes)
            .inspect_err(|_| drop(fs::remove_file(&path)))?;
        let held = Held(Arc::new(name));
        self.files.push(Written {
            name,
            size: size(bytes.len()),
            holder: Arc::downgrade(&held.0),
            reasons,
        });
        Ok(held)
    }

    /// Reasons may quote payloads, so only this user and the fallback sink's group get in.
    fn create_folder(&self) -> io::Result<()> {
        DirBuilder::new().mode(0o700).create(&self.folder)?;
        // With an `fsGroup` the folder has that group already. Without one, only root may do this.
        if let Ok(socket) = fs::symlink_metadata(&self.fallback_socket) {
            let _ = chown(&self.folder, None, Some(socket.gid()));
        }
        // The set-group-id bit passes the folder's group on to its files.
        let _ = fs::set_permissions(&self.folder, Permissions::from_mode(0o2750));
        Ok(())
    }
}

fn size(len: usize) -> usize {
    len.max(1).next_multiple_of(PAGE)
}
