//! Reads a destination back, with none of the SDK's code.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::{fmt, fs, io};

use crate::{message, names};

/// What one destination has of the acknowledged messages.
#[derive(Debug, Default, PartialEq, Eq)]
pub struct Audit {
    /// Which destination it is.
    pub name: &'static str,
    /// Messages that are not there.
    pub lost: u64,
    /// Lines that are no whole message.
    pub damaged: u64,
    /// Further copies of a message. Files may have them, but different windows may not.
    pub duplicates: u64,
    /// Windows, if the destination has any.
    pub windows: u64,
    /// Tries at a window beyond the first.
    pub retries: u64,
    /// Tries that saw other contents than the window's last.
    pub changed: u64,
}

impl Audit {
    /// Whether the destination kept its promises.
    pub fn is_sound(&self) -> bool {
        self.lost + self.damaged + self.changed == 0 && (self.windows == 0 || self.duplicates == 0)
    }

    /// Ticks off the messages in one file.
    fn read(&mut self, contents: &[u8], found: &mut [bool]) {
        for line in contents.split_inclusive(|&byte| byte == b'\n') {
            let number = line.strip_suffix(b"\n").and_then(message::number);
            match number.and_then(|number| found.get_mut(number as usize)) {
                None => self.damaged += 1,
                Some(true) => self.duplicates += 1,
                Some(found) => (*found, self.lost) = (true, self.lost - 1),
            }
        }
    }

    fn start(name: &'static str, messages: u64) -> (Self, Vec<bool>) {
        let audit = Self {
            name,
            lost: messages,
            ..Self::default()
        };
        (audit, vec![false; messages as usize])
    }
}

impl fmt::Display for Audit {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self {
            name,
            lost,
            damaged,
            duplicates,
            windows,
            retries,
            changed,
        } = self;
        write!(
            f,
            "{name}: {lost} lost, {damaged} damaged, {duplicates} duplicates"
        )?;
        if *windows > 0 {
            write!(
                f,
                "; {windows} windows, {retries} retries, {changed} changed"
            )?;
        }
        Ok(())
    }
}

fn list(dir: &Path) -> io::Result<Vec<PathBuf>> {
    fs::read_dir(dir)?.map(|entry| Ok(entry?.path())).collect()
}

fn has_extension(path: &Path, extension: &str) -> bool {
    path.extension().is_some_and(|found| found == extension)
}

/// Looks for the first `messages` numbers in the file sink's files, rotated or not.
pub(crate) fn files(dir: &Path, messages: u64) -> io::Result<Audit> {
    let (mut audit, mut found) = Audit::start(names::FILES, messages);
    for path in list(&dir.join(names::FILES))? {
        if has_extension(&path, "jsonl") {
            audit.read(&fs::read(path)?, &mut found);
        }
    }
    Ok(audit)
}

/// Looks for them in the handler's files: `ID.ATTEMPT.done`, or `.part` if it did not get that far.
pub(crate) fn windows(dir: &Path, messages: u64) -> io::Result<Audit> {
    let (mut audit, mut found) = Audit::start(names::WINDOWS, messages);
    let mut tries: BTreeMap<PathBuf, Vec<PathBuf>> = BTreeMap::new();
    for path in list(&dir.join(names::WINDOWS))? {
        let id = path.with_extension("").with_extension("");
        tries.entry(id).or_default().push(path);
    }
    for paths in tries.values() {
        audit.windows += 1;
        audit.retries += paths.len() as u64 - 1;
        let Some(done) = paths.iter().find(|path| has_extension(path, "done")) else {
            continue;
        };
        let whole = fs::read(done)?;
        audit.read(&whole, &mut found);
        for path in paths.iter().filter(|&path| path != done) {
            let other = fs::read(path)?;
            let is_part = has_extension(path, "part") && whole.starts_with(&other);
            audit.changed += u64::from(other != whole && !is_part);
        }
    }
    Ok(audit)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_kind_of_harm_is_found() {
        let dir = tempfile::tempdir().unwrap();
        let line = |number| message::value(number) + "\n";
        assert_eq!(line(7).len(), 257);
        fs::create_dir(dir.path().join(names::WINDOWS)).unwrap();
        for (name, contents) in [
            ("a.1.part", line(0)),
            ("a.2.part", line(1)),
            ("a.3.done", line(0) + &line(1)),
            (
                "b.1.done",
                line(1) + &line(2).replace("xxx", "xyx") + &line(3),
            ),
            ("c.1.part", line(4)),
        ] {
            fs::write(dir.path().join(names::WINDOWS).join(name), contents).unwrap();
        }
        let audit = windows(dir.path(), 5).unwrap();
        let expected = "windows: 2 lost, 1 damaged, 1 duplicates; 3 windows, 2 retries, 1 changed";
        assert_eq!(
            (audit.to_string().as_str(), audit.is_sound()),
            (expected, false)
        );
    }
}
