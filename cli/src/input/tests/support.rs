use std::io::Cursor;

use crate::input::{Entry, Format, Reader};

pub(super) fn reader(file: impl AsRef<[u8]>, format: impl Into<Option<Format>>) -> Reader {
    Reader::new(Cursor::new(file.as_ref().to_vec()), format.into())
}

#[track_caller]
pub(super) fn read(file: impl AsRef<[u8]>, format: impl Into<Option<Format>>) -> Vec<Entry> {
    reader(file, format).collect::<Result<_, _>>().unwrap()
}

#[track_caller]
pub(super) fn values(file: impl AsRef<[u8]>, format: impl Into<Option<Format>>) -> Vec<String> {
    read(file, format)
        .into_iter()
        .map(|entry| String::from_utf8(entry.request().value).unwrap())
        .collect()
}

/// `text`, which ends in a newline, as editors and shells write it.
pub(super) fn savings(text: &str) -> Vec<Vec<u8>> {
    let utf16 = |bytes: fn(u16) -> [u8; 2]| {
        let marked = format!("\u{feff}{}", text.replace('\n', "\r\n"));
        marked.encode_utf16().flat_map(bytes).collect()
    };
    vec![
        text.into(),
        text.trim_end().into(),
        text.replace('\n', "\r\n").into(),
        text.replace('\n', "\r\r\n").into(),
        format!("\u{feff}{text}").into(),
        // As `cat` joins files that each have a mark.
        text.replace('\n', "\n\u{feff}").into(),
        format!("\n \n{}", text.replace('\n', "\n\t\r\n\n")).into(),
        utf16(u16::to_le_bytes),
        utf16(u16::to_be_bytes),
    ]
}

/// The error with which reading ends.
#[track_caller]
pub(super) fn refusal(file: impl AsRef<[u8]>, format: impl Into<Option<Format>>) -> String {
    let error = reader(file, format).find_map(Result::err);
    error.expect("the input is refused").to_string()
}
