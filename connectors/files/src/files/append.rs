//! Appending and rotation.

use std::fs::{self, File, Metadata};
use std::io::{self, BufWriter, Seek};
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use udsink_core::connector::warn_throttled;

use super::appender::{Appender, Truncated};
use super::job::{Job, Progress};
use super::layout::Layout;
use super::seen::{Known, Mark};
use super::{name, tail};

/// How often a job starts again on a file that was truncated under it.
const MAX_TRUNCATIONS: u32 = 16;

pub(super) fn append(job: &Job, progress: &mut Progress) -> io::Result<()> {
    let mut layout = Layout::new(&job.settings.format);
    let mut truncations = 0;
    loop {
        let (file, metadata) = job.lock(&job.path)?;
        match append_to(job, progress, &mut layout, &file, &metadata) {
            Ok(()) if progress.is_done() => return Ok(()),
            Ok(()) => {
                // Under the file's lock, which whoever else would rotate it needs too.
                fs::rename(&job.path, name::rotated(&job.path)?)?;
                progress.mark = None;
                progress.has_new_entry = true;
                layout.start_next_file();
            }
            Err(error) if Truncated::is(&error) && truncations < MAX_TRUNCATIONS => {
                warn_throttled!(path = ?job.path, "the file was truncated during a write, which starts again");
                truncations += 1;
                progress.put_back();
            }
            Err(error) => return Err(error),
        }
    }
}

/// Stores as many messages as belong in this file.
fn append_to(
    job: &Job,
    progress: &mut Progress,
    layout: &mut Layout,
    file: &File,
    metadata: &Metadata,
) -> io::Result<()> {
    let known = job.seen.get(&job.path, metadata);
    // Whoever made the file may have died before it synced the directory.
    progress.has_new_entry |= known.whole_len.is_none();
    let (start, suits) = prepare(job, layout, file, metadata.len(), &known)?;
    let max_len = if suits && !is_old(metadata, job.settings.period) {
        job.settings.max_len
    } else {
        0
    };

    let mut appender = Appender::new(file, start);
    let filled = fill(job, progress, layout, &mut appender, start, max_len);
    // If the roll-back fails too, the next append finds any torn end.
    let end = filled
        .and_then(|()| appender.commit())
        .inspect_err(|_| drop(appender.roll_back()))?;
    progress.succeed();
    progress.mark = Some(Mark::new(metadata, end, layout.header_row()));
    Ok(())
}

/// Takes up the file's header and repairs its end. Returns its length, and whether it may go on.
fn prepare(
    job: &Job,
    layout: &mut Layout,
    mut file: &File,
    len: u64,
    known: &Known,
) -> io::Result<(u64, bool)> {
    let format = &job.settings.format;
    let mut found = layout.clone();
    let mut read = || -> io::Result<_> {
        let whole = tail::whole_len(format, file, known.whole_len.unwrap_or(0), len)?;
        if whole == 0 {
            found.resume(&known.header_row)?;
            return Ok((whole, true));
        }
        file.rewind()?;
        Ok((whole, found.adopt(file)?))
    };
    let read = read();
    // What was read of a file that shrank meanwhile, or failed to be, means nothing.
    Truncated::check(file.metadata()?.len(), len)?;
    let (whole, suits) = read?;
    *layout = found;
    Ok((
        tail::repair(&job.settings, &job.path, file, whole..len)?,
        suits,
    ))
}

fn fill(
    job: &Job,
    progress: &mut Progress,
    layout: &mut Layout,
    appender: &mut Appender,
    mut end: u64,
    max_len: u64,
) -> io::Result<()> {
    let mut writer = BufWriter::with_capacity(256 << 10, appender);
    let mut write_all = || {
        while let Some(rendered) = progress.render_next(layout, end == 0) {
            let is_too_long = rendered.len() > 0 && end.saturating_add(rendered.len()) > max_len;
            if end > 0 && rendered.needs_new_file() {
                // Without the field's name, which may be data.
                warn_throttled!(
                    path = ?job.path,
                    "a field has no column in this file's first row, so the file is rotated and the \
                     next one gets a wider header: `Csv::columns` keeps all rows in one file"
                );
                break;
            }
            if end > 0 && is_too_long {
                break;
            }
            rendered.write_to(&mut writer)?;
            end += rendered.len();
            layout.follow(rendered);
            progress.take();
        }
        io::Write::flush(&mut writer)
    };
    // Or dropping the writer would write again after an error.
    write_all().inspect_err(|_| drop(writer.into_parts()))
}

/// Goes by the last write, because not every file system tells when a file was made.
fn is_old(metadata: &Metadata, period: Option<Duration>) -> bool {
    let (Some(period), Ok(written)) = (period, metadata.modified()) else {
        return false;
    };
    let number = |time: SystemTime| {
        let age = time.duration_since(UNIX_EPOCH).unwrap_or_default();
        age.as_nanos() / period.as_nanos().max(1)
    };
    metadata.len() > 0 && number(written) < number(SystemTime::now())
}
