//! Directories, and what may be written.

use std::fs::{self, DirBuilder, File, Metadata, OpenOptions, Permissions};
use std::io;
use std::os::unix::fs::{DirBuilderExt, MetadataExt, OpenOptionsExt, PermissionsExt};
use std::path::Path;

use rustix::fs::Access;
use udsink_core::connector::warn_throttled;

/// The permissions of users who are neither a file's owner nor in its group.
const OTHERS: u32 = 0o007;

/// Opens a file for reading and appending, and creates it if it is missing.
pub(super) fn open(path: &Path, is_private: bool) -> io::Result<File> {
    let mode = if is_private { 0o660 } else { 0o666 };
    let file = OpenOptions::new()
        .read(true)
        .append(true)
        .create(true)
        .mode(mode)
        .open(path)?;
    if is_private {
        let found = file.metadata()?;
        let closed = Permissions::from_mode(found.mode() & !OTHERS);
        // Only a file's owner may change its permissions, and some volumes have none.
        if found.is_file()
            && found.mode() & OTHERS != 0
            && let Err(error) = file.set_permissions(closed)
        {
            warn_throttled!(?path, %error, "cannot close the file to other users");
        }
    }
    Ok(file)
}

/// Creates a directory under the root, with any that are missing above it.
pub(super) fn create_directory(path: &Path, is_private: bool) -> io::Result<()> {
    let mode = if is_private { 0o770 } else { 0o777 };
    DirBuilder::new().recursive(true).mode(mode).create(path)
}

/// A device or a pipe can be neither synced nor cut back, and must not be renamed.
pub(super) fn check_regular(file: &Metadata) -> io::Result<()> {
    if file.is_file() {
        Ok(())
    } else {
        Err(io::Error::other("it is not a regular file"))
    }
}

pub(super) fn check_writable(path: &Path) -> io::Result<()> {
    Ok(rustix::fs::access(path, Access::WRITE_OK)?)
}

/// Adds the remedy to an error that says that the sink may not write.
pub(super) fn with_remedy(error: io::Error) -> io::Error {
    use io::ErrorKind::{PermissionDenied, ReadOnlyFilesystem};
    if !matches!(error.kind(), PermissionDenied | ReadOnlyFilesystem) {
        return error;
    }
    let user = rustix::process::geteuid().as_raw();
    let text = format!(
        "{error}; in a pod, mount a volume there and set `fsGroup`. Many ReadWriteMany volumes \
         ignore `fsGroup`, so on those make user {user} the directory's owner"
    );
    io::Error::new(error.kind(), text)
}

/// Creates `root`, and syncs the entries that lead to it on its volume.
pub(super) fn create_root(root: &Path) -> io::Result<()> {
    fs::create_dir_all(root)?;
    let volume = fs::metadata(root)?.dev();
    for directory in fs::canonicalize(root)?.ancestors().skip(1) {
        // No sink has made an entry in a directory that it may not write to.
        let is_open = rustix::fs::access(directory, Access::READ_OK | Access::WRITE_OK).is_ok();
        if !is_open || fs::metadata(directory)?.dev() != volume {
            break;
        }
        sync_directory(directory)?;
    }
    Ok(())
}

pub(super) fn sync_directory(directory: &Path) -> io::Result<()> {
    File::open(directory)?.sync_all()
}
