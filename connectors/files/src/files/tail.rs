//! Finds and removes half a record at the end of a file.

use std::fs::File;
use std::io::{self, BufRead, BufReader, Read, Seek, SeekFrom, Write};
use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::path::Path;

use csv_core::ReadFieldResult;
use serde::de::IgnoredAny;
use udsink_core::connector::{self, warn_throttled};

use super::appender::cut_back;
use super::format::Format;
use super::settings::Settings;
use super::{disk, name};

const BYTE_ORDER_MARK: &[u8] = "\u{feff}".as_bytes();

/// Where the last record with a line end stops. One is believed to stop at `checked`.
pub(super) fn whole_len(format: &Format, file: &File, checked: u64, len: u64) -> io::Result<u64> {
    match format {
        Format::JsonLines | Format::Lines => after_last_line(file, len),
        Format::Csv(_) if checked == len || after_last_row(file, checked..len)? == len => Ok(len),
        // Nothing is cut on a belief, since someone may have edited the file.
        Format::Csv(_) => after_last_row(file, 0..len),
    }
}

/// Makes the file end with a whole record, and returns its length.
///
/// The half record was never acknowledged. It is kept all the same, because it could also be the
/// last line of a file that someone saved with no line end.
pub(super) fn repair(
    settings: &Settings,
    path: &Path,
    mut file: &File,
    torn: Range<u64>,
) -> io::Result<u64> {
    if torn.is_empty() {
        return Ok(torn.end);
    }
    if matches!(settings.format, Format::JsonLines) && is_whole_json(file, torn.clone())? {
        file.write_all(b"\n")?;
        return Ok(torn.end + 1);
    }
    let kept_in = name::torn(path);
    let mut kept = disk::open(&kept_in, settings.is_private)?;
    io::copy(&mut read(file, torn.clone())?.chain(&b"\n"[..]), &mut kept)?;
    kept.sync_data()?;
    cut_back(file, torn.start)?;
    warn_throttled!(
        ?path,
        ?kept_in,
        bytes = torn.end - torn.start,
        "the file's last record had no end, as after a crash, and was moved out of it"
    );
    connector::count("udsink_files_torn_total", &[], 1);
    Ok(torn.start)
}

fn after_last_line(file: &File, mut end: u64) -> io::Result<u64> {
    let mut block = [0; 4096];
    while end > 0 {
        let start = end.saturating_sub(block.len() as u64);
        let block = &mut block[..(end - start) as usize];
        file.read_exact_at(block, start)?;
        if let Some(index) = block.iter().rposition(|&byte| byte == b'\n') {
            return Ok(start + index as u64 + 1);
        }
        end = start;
    }
    Ok(0)
}

/// A line feed may be inside quotes, so CSV can only be read forwards.
fn after_last_row(file: &File, range: Range<u64>) -> io::Result<u64> {
    let mut at = range.start;
    let mut whole = range.start;
    let mut input = read(file, range)?;
    let mut parser = csv_core::Reader::new();
    let mut cell = [0; 4096];
    loop {
        let bytes = input.fill_buf()?;
        let (result, len) = match bytes {
            [] => return Ok(whole),
            // A blank line, or the rest of a CRLF.
            [b'\r' | b'\n', ..] if at == whole => (ReadFieldResult::Field { record_end: true }, 1),
            _ => {
                let (result, len, _) = parser.read_field(bytes, &mut cell);
                (result, len)
            }
        };
        input.consume(len);
        at += len as u64;
        if result == (ReadFieldResult::Field { record_end: true }) {
            whole = at;
        }
    }
}

/// A number does not count: `12` may be the start of `123`.
fn is_whole_json(file: &File, range: Range<u64>) -> io::Result<bool> {
    let mut last = [0];
    file.read_exact_at(&mut last, range.end - 1)?;
    let mut json = read(file, range)?;
    if json.fill_buf()?.starts_with(BYTE_ORDER_MARK) {
        json.consume(BYTE_ORDER_MARK.len());
    }
    let parsed = serde_json::from_reader::<_, IgnoredAny>(json);
    Ok(parsed.is_ok() && !last[0].is_ascii_digit())
}

fn read(mut file: &File, range: Range<u64>) -> io::Result<impl BufRead> {
    file.seek(SeekFrom::Start(range.start))?;
    let part = file.take(range.end - range.start);
    Ok(BufReader::with_capacity(64 << 10, part))
}
