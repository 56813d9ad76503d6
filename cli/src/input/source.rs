//! The input's bytes, with their line and a limit on one message's share of them.

use std::io::{self, BufRead, BufReader, Read};

use encoding_rs_io::DecodeReaderBytes;

pub(super) const BOM: &[u8] = "\u{feff}".as_bytes();

pub(super) struct Source {
    bytes: BufReader<Box<dyn Read + Send>>,
    started: bool,
    line: u64,
    marked_line: u64,
    since_mark: usize,
    limit: usize,
}

impl Source {
    pub(super) fn new(input: impl Read + Send + 'static, limit: usize) -> Self {
        Self {
            bytes: BufReader::with_capacity(64 << 10, Box::new(input)),
            started: false,
            line: 1,
            marked_line: 1,
            since_mark: 0,
            limit,
        }
    }

    /// Notes that a message starts here.
    pub(super) fn mark(&mut self) {
        self.marked_line = self.line;
        self.since_mark = 0;
    }

    pub(super) fn marked_line(&self) -> u64 {
        self.marked_line
    }

    /// The next line that is not blank, without its ending.
    pub(super) fn next_line(&mut self) -> io::Result<Option<Vec<u8>>> {
        let mut line = Vec::new();
        loop {
            self.mark();
            line.clear();
            if self.read_until(b'\n', &mut line)? == 0 {
                return Ok(None);
            }
            line.pop_if(|last| *last == b'\n');
            while line.pop_if(|last| *last == b'\r').is_some() {}
            // On any line, because `cat` joins files with their marks.
            if line.starts_with(BOM) {
                line.drain(..BOM.len());
            }
            if !line.trim_ascii().is_empty() {
                return Ok(Some(line));
            }
        }
    }
}

impl BufRead for Source {
    fn fill_buf(&mut self) -> io::Result<&[u8]> {
        // The decoder waits for three bytes, which would hold back a short first line on a pipe,
        // so it gets only what may be UTF-16.
        if !std::mem::replace(&mut self.started, true)
            && matches!(self.bytes.fill_buf()?, [0xFE | 0xFF, ..])
        {
            let raw = std::mem::replace(&mut self.bytes, BufReader::new(Box::new(io::empty())));
            self.bytes = BufReader::new(Box::new(DecodeReaderBytes::new(raw)));
        }
        if self.since_mark > self.limit {
            let mib = self.limit >> 20;
            return Err(io::Error::other(format!(
                "a line or record can be {mib} MiB long at most"
            )));
        }
        self.bytes.fill_buf()
    }

    fn consume(&mut self, amount: usize) {
        self.line += memchr::memchr_iter(b'\n', &self.bytes.buffer()[..amount]).count() as u64;
        self.since_mark += amount;
        self.bytes.consume(amount);
    }
}

impl Read for Source {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        // The JSON parser reads a byte at a time.
        let (Some(slot), Some(&byte)) = (buffer.first_mut(), self.fill_buf()?.first()) else {
            return Ok(0);
        };
        *slot = byte;
        self.line += u64::from(byte == b'\n');
        self.since_mark += 1;
        self.bytes.consume(1);
        Ok(1)
    }
}
