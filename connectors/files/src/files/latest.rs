//! Replacing a file with its latest message.

use std::fs;
use std::io::{self, BufWriter, Write};

use super::job::{Job, Progress};
use super::layout::Layout;
use super::{disk, name};

/// Writes the last message that is not poison beside the file, and renames that over it.
pub(super) fn replace(job: &Job, progress: &mut Progress) -> io::Result<()> {
    let layout = Layout::new(&job.settings.format);
    let mut latest = None;
    while let Some(rendered) = progress.render_next(&layout, true) {
        latest = Some(rendered);
        progress.take();
    }
    let Some(latest) = latest else {
        return Ok(());
    };
    if let Ok(old) = fs::metadata(&job.path) {
        disk::check_regular(&old)?;
    }
    // Every writer locks this one name, so crashes leave no pile of drafts.
    let draft = name::draft(&job.path);
    let (file, _) = job.lock(&draft)?;
    let replace = || {
        file.set_len(0)?;
        let mut writer = BufWriter::with_capacity(64 << 10, &file);
        latest.write_to(&mut writer)?;
        writer.flush()?;
        file.sync_data()?;
        fs::rename(&draft, &job.path)
    };
    replace().inspect_err(|_| drop(fs::remove_file(&draft)))?;
    progress.has_new_entry = true;
    progress.succeed();
    Ok(())
}
