//! A file that SQLite has open. SQLite goes on committing to one that was deleted, replaced or cut
//! short, so this remembers how the store left it.

use std::fs::{File, Metadata};
use std::io;
use std::os::unix::fs::{FileExt, MetadataExt};
use std::path::{Path, PathBuf};

use super::open::io_failure;
use crate::error::Error;

/// What holds of a file, whatever SQLite writes to it.
#[derive(Clone, Copy)]
pub(super) struct Shape {
    /// Its first bytes, unless it is empty.
    pub(super) magic: [u8; 3],
    /// SQLite never cuts it to less.
    pub(super) least_cut: u64,
}

/// Dropping one drops the process's POSIX locks on its file, SQLite's included.
pub(super) struct Watched {
    path: PathBuf,
    file: File,
    shape: Shape,
    known: Metadata,
    /// As a copy may be.
    was_sparse: bool,
}

impl Watched {
    pub(super) fn open(path: PathBuf, shape: Shape) -> Result<Self, Error> {
        let file = File::options().read(true).write(true).open(&path);
        let file = file.map_err(|error| io_failure(&path, error))?;
        let known = file.metadata().map_err(|error| io_failure(&path, error))?;
        Ok(Self {
            was_sparse: has_hole(&file, known.len()),
            known,
            path,
            file,
            shape,
        })
    }

    pub(super) fn path(&self) -> &Path {
        &self.path
    }

    pub(super) fn len(&self) -> u64 {
        self.known.len()
    }

    /// Fails unless a restart would find this file, as the store left it.
    pub(super) fn check(&self) -> Result<(), Error> {
        self.check_contents()?;
        let identity = |file: &Metadata| (file.dev(), file.ino());
        match self.path.metadata() {
            Ok(named) if identity(&named) == identity(&self.known) => Ok(()),
            Ok(_) => Err(self.damaged("replaced")),
            Err(error) if error.kind() == io::ErrorKind::NotFound => {
                Err(self.damaged("deleted or moved"))
            }
            Err(error) => Err(io_failure(&self.path, error)),
        }
    }

    /// Fails if the open file has been written to, whatever has become of its name.
    pub(super) fn check_contents(&self) -> Result<(), Error> {
        // Not the change time: Kubernetes sets the group and mode whenever a pod mounts the volume.
        let stamp = |file: &Metadata| (file.len(), file.mtime(), file.mtime_nsec());
        match self.metadata()? {
            now if now.len() < self.len() => Err(self.damaged("truncated")),
            now if stamp(&now) != stamp(&self.known) => Err(self.damaged("overwritten")),
            _ => Ok(()),
        }
    }

    /// Takes the changes since the last check for the store's own, unless SQLite cannot have made
    /// them.
    pub(super) fn accept_changes(&mut self) -> Result<(), Error> {
        let now = self.metadata()?;
        let mut start = [0; 3];
        let read = self.file.read_at(&mut start, 0);
        let is_empty = read.map_err(|error| io_failure(&self.path, error))? == 0;
        // A write after a truncation leaves zeros before it.
        if now.len() < self.len().min(self.shape.least_cut)
            || !(is_empty || start == self.shape.magic)
        {
            return Err(self.damaged("truncated or overwritten"));
        }
        self.known = now;
        Ok(())
    }

    /// Fails if the file was cut during the store's own writes, which then gave it its length back.
    pub(super) fn check_holes(&self) -> Result<(), Error> {
        if !self.was_sparse && has_hole(&self.file, self.len()) {
            Err(self.damaged("truncated"))
        } else {
            Ok(())
        }
    }

    /// Claims room on the volume for the file to grow to `len`, without changing it.
    pub(super) fn reserve(&mut self, len: u64) -> Result<(), Error> {
        self.check_contents()?;
        let reserved = allocate(&self.file, self.len(), len.saturating_sub(self.len()));
        self.accept_changes()?;
        reserved.map_err(|error| io_failure(&self.path, error))
    }

    fn metadata(&self) -> Result<Metadata, Error> {
        self.file
            .metadata()
            .map_err(|error| io_failure(&self.path, error))
    }

    pub(super) fn damaged(&self, how: &'static str) -> Error {
        let path = self.path.clone();
        Error::Damaged { path, how }
    }
}

/// Does nothing where the file system cannot.
#[cfg(target_os = "linux")]
fn allocate(file: &File, offset: u64, len: u64) -> io::Result<()> {
    use rustix::fs::{FallocateFlags, fallocate};
    use rustix::io::{Errno, retry_on_intr};

    if len == 0 {
        return Ok(());
    }
    match retry_on_intr(|| fallocate(file, FallocateFlags::KEEP_SIZE, offset, len)) {
        Err(Errno::OPNOTSUPP | Errno::NOSYS) => Ok(()),
        result => Ok(result?),
    }
}

#[cfg(not(target_os = "linux"))]
fn allocate(_: &File, _: u64, _: u64) -> io::Result<()> {
    Ok(())
}

/// Finds none where the file system cannot tell.
#[cfg(target_os = "linux")]
fn has_hole(file: &File, len: u64) -> bool {
    use rustix::fs::{SeekFrom, seek};

    // SQLite never writes the page that its locks are on.
    let locks = 1 << 30..(1 << 30) + (64 << 10);
    [0, locks.end].into_iter().any(|from| {
        seek(file, SeekFrom::Hole(from)).is_ok_and(|hole| hole < len && !locks.contains(&hole))
    })
}

#[cfg(not(target_os = "linux"))]
fn has_hole(_: &File, _: u64) -> bool {
    false
}
