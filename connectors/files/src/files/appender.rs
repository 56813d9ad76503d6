//! Appends to a file that may be emptied at any moment: logrotate's `copytruncate` takes no lock.

use std::fs::File;
use std::io::{self, Seek, Write};
use std::os::unix::fs::FileExt;

/// The file is shorter than its lock's holder left it, so what was being written must start anew.
#[derive(Debug, thiserror::Error)]
#[error("another program keeps truncating it")]
pub(super) struct Truncated;

impl Truncated {
    pub(super) fn check(len: u64, expected: u64) -> io::Result<()> {
        if len < expected {
            Err(io::Error::other(Self))
        } else {
            Ok(())
        }
    }

    pub(super) fn is(error: &io::Error) -> bool {
        error.get_ref().is_some_and(|cause| cause.is::<Self>())
    }
}

/// Checks where each write lands, and can take them all back.
pub(super) struct Appender<'a> {
    file: &'a File,
    /// Where the bytes that it wrote start.
    start: u64,
    end: u64,
}

impl<'a> Appender<'a> {
    /// `file` is open for appending, and has `len` bytes.
    pub(super) fn new(file: &'a File, len: u64) -> Self {
        Self {
            file,
            start: len,
            end: len,
        }
    }

    /// Syncs, and returns the file's length.
    pub(super) fn commit(&self) -> io::Result<u64> {
        if self.end > self.start {
            self.file.sync_data()?;
        }
        // What came after logrotate's copy would be nowhere.
        Truncated::check(self.file.metadata()?.len(), self.end)?;
        Ok(self.end)
    }

    /// A failed sync cannot be repeated: the kernel forgets what it did not write, and would report
    /// success. So the records go, and the retry writes them anew.
    pub(super) fn roll_back(&self) -> io::Result<()> {
        cut_back(self.file, self.start)?;
        self.file.sync_data()
    }
}

impl Write for Appender<'_> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let written = self.file.write(bytes)?;
        let expected = self.end;
        self.end = self.file.stream_position()?;
        let landed = self.end.saturating_sub(written as u64);
        self.start = self.start.min(landed);
        Truncated::check(landed, expected).map(|()| written)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

/// Cuts the file back to the end of a record, unless it is shorter already.
pub(super) fn cut_back(file: &File, len: u64) -> io::Result<()> {
    if file.metadata()?.len() <= len {
        return Ok(());
    }
    file.set_len(len)?;
    // If it was emptied in between, that has filled it with zeros, in which no record ends.
    let is_zero = |at| {
        let mut byte = [0xff];
        file.read_at(&mut byte, at).map(|_| byte == [0])
    };
    if len > 0 && is_zero(len - 1)? && is_zero(0)? {
        file.set_len(0)
    } else {
        Ok(())
    }
}
