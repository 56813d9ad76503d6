//! The names of files. A `+` is always escaped in a key, so it marks the names that are our own.

use std::ffi::OsString;
use std::fmt::Write;
use std::io;
use std::path::{Path, PathBuf};

use chrono::Utc;
use udsink_core::Poison;

/// Leaves room for an extension and a time, within the usual 255.
const MAX_NAME: usize = 200;
const MAX_PATH: usize = 1000;

/// The path under the root. No other keys have it, or have it as a directory.
pub(super) fn of_keys<'a>(
    keys: impl Iterator<Item = &'a str>,
    extension: &str,
) -> Result<String, Poison> {
    let mut keys = keys.peekable();
    if keys.peek().is_none() {
        return Ok(format!("+none{extension}"));
    }
    let mut path = String::new();
    while let Some(key) = keys.next() {
        let start = path.len();
        let is_directory = keys.peek().is_some();
        // The directory of the key `a.csv` must not be the file of the key `a`.
        let stem = key.strip_suffix(extension).filter(|_| is_directory);
        for (index, c) in key.char_indices().take(MAX_NAME + 1) {
            let is_plain = match c {
                // In front, these would make `..`, a hidden file or a command's option.
                '.' | '-' => index > 0 && Some(index) != stem.map(str::len),
                _ => c.is_alphanumeric() || "_@=".contains(c),
            };
            if is_plain {
                path.push(c);
                continue;
            }
            for byte in c.encode_utf8(&mut [0; 4]).bytes() {
                let _ = write!(path, "%{byte:02X}");
            }
        }
        if key.is_empty() {
            path.push_str("+empty");
        }
        if path.len() - start > MAX_NAME || path.len() > MAX_PATH {
            return Err(Poison::new(format!(
                "the keys are too long for a file's name: once escaped, each may have {MAX_NAME} \
                 bytes, and all together {MAX_PATH}"
            ))
            .kind("keys_too_long"));
        }
        path.push_str(if is_directory { "/" } else { extension });
    }
    Ok(path)
}

/// A free name for the file at `path`. Such names sort by time, and before `path` itself.
pub(super) fn rotated(path: &Path) -> io::Result<PathBuf> {
    loop {
        let mut name = path.file_stem().unwrap_or_default().to_owned();
        name.push(format!(
            "+{}",
            Utc::now().naive_utc().format("%Y%m%dT%H%M%S%.6fZ")
        ));
        if let Some(extension) = path.extension() {
            name.extend([".".as_ref(), extension]);
        }
        let rotated = path.with_file_name(name);
        if !rotated.try_exists()? {
            return Ok(rotated);
        }
    }
}

/// Where the torn ends of the file at `path` are kept.
pub(super) fn torn(path: &Path) -> PathBuf {
    beside(path, "", "+torn")
}

/// Where the next contents of the file at `path` are written.
pub(super) fn draft(path: &Path) -> PathBuf {
    beside(path, ".", "+new")
}

fn beside(path: &Path, prefix: &str, suffix: &str) -> PathBuf {
    let name = path.file_name().unwrap_or_default();
    path.with_file_name(OsString::from_iter([
        prefix.as_ref(),
        name,
        suffix.as_ref(),
    ]))
}
