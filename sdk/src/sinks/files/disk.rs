//! Directories, and what may be written.

use std::fs::{self, File, Metadata};
use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use rustix::fs::Access;

/// A device or a pipe can be neither synced nor cut back, and must not be renamed.
pub(super) fn check_regular(file: &Metadata) -> io::Result<()> {
    match file.is_file() {
        true => Ok(()),
        false => Err(io::Error::other("it is not a regular file")),
    }
}

pub(super) fn check_writable(path: &Path) -> io::Result<()> {
    rustix::fs::access(path, Access::WRITE_OK).map_err(|errno| {
        let remedy = "in a pod, mount a volume there and set `fsGroup`";
        io::Error::new(errno.kind(), format!("{errno}; {remedy}"))
    })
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
