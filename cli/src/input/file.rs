//! The file that `--input` names.

use std::fs::{File, Metadata};
use std::os::{fd::AsFd, unix::fs::MetadataExt};
use std::{io, path::Path};

use anyhow::{Context, ensure};

/// The input's name and the input: stdin for no path, or for `-`.
pub(crate) fn open(path: Option<&Path>) -> anyhow::Result<(String, File)> {
    let (name, file) = match path.filter(|path| path.as_os_str() != "-") {
        Some(path) => (path.display().to_string(), File::open(path)),
        None => {
            let stdin = io::stdin().as_fd().try_clone_to_owned();
            ("stdin".to_owned(), stdin.map(File::from))
        }
    };
    let file = file.with_context(|| format!("cannot read {name}"))?;
    ensure!(
        !file.metadata()?.is_dir(),
        "cannot read {name}: it is a directory"
    );
    Ok((name, file))
}

/// Whether writing to `path` would destroy `input`.
pub(crate) fn is_at(input: &Metadata, path: &Path) -> bool {
    path.metadata()
        .is_ok_and(|file| file.is_file() && (file.dev(), file.ino()) == (input.dev(), input.ino()))
}
