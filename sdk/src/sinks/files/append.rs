//! Appending and rotation.

use std::fs::{self, File, Metadata};
use std::io::{self, BufWriter, Write};
use std::time::{SystemTime, UNIX_EPOCH};

use super::format::Layout;
use super::job::{Job, State};
use super::seen::Mark;
use super::{name, tail};
use crate::Outcome;

impl Job {
    pub(super) fn append(&self, state: &mut State) -> io::Result<()> {
        let format = &self.settings.format;
        let mut layout = format.layout();
        loop {
            let (file, metadata) = self.lock(&self.path)?;
            let checked = self.seen.checked_len(&self.path, &metadata);
            // Whoever made the file may have died before it synced the directory.
            state.has_new_entry |= checked.is_none();

            let whole = tail::whole_len(format, &file, checked.unwrap_or(0), metadata.len())?;
            let suits = whole == 0 || layout.adopt_header(&file)?;
            let start = tail::mend(format, &self.path, &file, whole..metadata.len())?;
            let max_len = match suits && !self.is_old(&metadata) {
                true => self.settings.max_len,
                false => 0,
            };

            let filled = self.fill(state, &mut layout, &file, start, max_len);
            // A failed sync cannot be repeated: the kernel forgets what it did not write, and
            // would report success. So the records go, and the retry writes them anew.
            let end = filled.inspect_err(|_| {
                // If this fails too, the next append finds any torn end.
                let _ = file.set_len(start).and_then(|()| file.sync_data());
            })?;
            self.settle(state, &Outcome::success());
            state.mark = Some(Mark::new(&metadata, end));
            if state.next == self.messages.len() {
                return Ok(());
            }

            // Under the file's lock, which whoever else would rotate it needs too.
            fs::rename(&self.path, name::rotated(&self.path)?)?;
            (state.mark, state.has_new_entry) = (None, true);
            layout = layout.for_next_file();
        }
    }

    /// Writes and syncs as many messages as fit, and returns the new length.
    fn fill(
        &self,
        state: &mut State,
        layout: &mut Layout,
        file: &File,
        start: u64,
        max_len: u64,
    ) -> io::Result<u64> {
        let mut writer = BufWriter::with_capacity(256 << 10, file);
        let (mut end, mut bytes) = (start, Vec::new());
        while self.render_next(state, layout, end == 0, &mut bytes) {
            if end > 0 && !bytes.is_empty() && end + bytes.len() as u64 > max_len {
                break;
            }
            writer.write_all(&bytes)?;
            end += bytes.len() as u64;
            state.take();
        }
        writer.flush()?;
        if end > start {
            file.sync_data()?;
        }
        Ok(end)
    }

    /// Goes by the last write, because not every file system tells when a file was made.
    fn is_old(&self, metadata: &Metadata) -> bool {
        let (Some(period), Ok(written)) = (self.settings.period, metadata.modified()) else {
            return false;
        };
        let number = |time: SystemTime| {
            let age = time.duration_since(UNIX_EPOCH).unwrap_or_default();
            age.as_nanos() / period.as_nanos().max(1)
        };
        metadata.len() > 0 && number(written) < number(SystemTime::now())
    }
}
