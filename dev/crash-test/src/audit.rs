//! Reads a destination back, with none of the SDK's code.

use std::collections::{BTreeMap, HashSet};
use std::io::{self, BufRead, Write};
use std::path::{Path, PathBuf};
use std::{fmt, fs};

use crate::{message, names, sink::Sink};

/// What one destination has.
#[derive(Debug, Default)]
pub struct Audit {
    /// Which destination it is.
    pub name: &'static str,
    /// The marks of the whole messages.
    marks: HashSet<u64>,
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
        self.damaged + self.changed == 0 && (self.windows == 0 || self.duplicates == 0)
    }

    /// Ticks off the messages in one file.
    fn read(&mut self, mut contents: impl BufRead) -> io::Result<()> {
        let mut line = Vec::new();
        while contents.read_until(b'\n', &mut line)? > 0 {
            match line.strip_suffix(b"\n").and_then(message::number) {
                Some(mark) => self.duplicates += u64::from(!self.marks.insert(mark)),
                None => self.damaged += 1,
            }
            line.clear();
        }
        Ok(())
    }

    fn new(name: &'static str) -> Self {
        Self {
            name,
            ..Self::default()
        }
    }
}

impl fmt::Display for Audit {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self {
            name,
            marks,
            damaged,
            duplicates,
            windows,
            retries,
            changed,
        } = self;
        write!(
            f,
            "{name}: {} found, {damaged} damaged, {duplicates} duplicates",
            marks.len()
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

/// Audits each of the sink's destinations.
pub(crate) fn all(sink: Sink, dir: &Path) -> io::Result<Vec<Audit>> {
    let windows = sink.has_windows().then(|| windows(dir));
    let files = sink.has_files().then(|| files(dir));
    windows.into_iter().chain(files).collect()
}

/// For `udsink verify --read`: prints the marks of the messages that are whole in every destination.
pub fn print(sink: Sink, dir: &Path) -> io::Result<()> {
    let audits = all(sink, dir)?;
    let mut out = io::BufWriter::new(io::stdout());
    for mark in &audits[0].marks {
        if audits[1..].iter().all(|audit| audit.marks.contains(mark)) {
            writeln!(out, "{mark}")?;
        }
    }
    out.flush()
}

/// Reads the file sink's files, rotated or not.
fn files(dir: &Path) -> io::Result<Audit> {
    let mut audit = Audit::new(names::FILES);
    for path in list(&dir.join(names::FILES))? {
        if has_extension(&path, "jsonl") {
            audit.read(&fs::read(path)?[..])?;
        }
    }
    Ok(audit)
}

/// Reads the handler's files: `ID.ATTEMPT.done`, or `.part` if it did not get that far.
fn windows(dir: &Path) -> io::Result<Audit> {
    let mut audit = Audit::new(names::WINDOWS);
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
        audit.read(&whole[..])?;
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
                line(1) + &line(2).replace("pad", "pod") + &line(3),
            ),
            ("c.1.part", line(4)),
        ] {
            fs::write(dir.path().join(names::WINDOWS).join(name), contents).unwrap();
        }
        let audit = windows(dir.path()).unwrap();
        let expected = "windows: 3 found, 1 damaged, 1 duplicates; 3 windows, 2 retries, 1 changed";
        assert_eq!(
            (audit.to_string().as_str(), audit.is_sound()),
            (expected, false)
        );
    }
}
