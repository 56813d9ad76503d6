//! Refuses input that is not text, such as a compressed file.

use super::error::Cause;

/// Refuses bytes that start as a well-known kind of file does.
pub(super) fn refuse_known_file(start: &[u8]) -> Result<(), Cause> {
    let compressed = |name: &str| {
        format!("compressed with {name}. Pipe it in with `{name} -dc FILE | udsink ...`")
    };
    let table = |name: &str| format!("{name}. Export its rows as JSON Lines first");
    let what = match start {
        [0x1f, 0x8b, 8, ..] => compressed("gzip"),
        [0x28, 0xb5, 0x2f, 0xfd, ..] => compressed("zstd"),
        [0xfd, b'7', b'z', b'X', b'Z', 0, ..] => compressed("xz"),
        [4, 0x22, 0x4d, 0x18, ..] => compressed("lz4"),
        [b'B', b'Z', b'h', _, rest @ ..] if rest.starts_with(b"1AY&SY") => compressed("bzip2"),
        [b'P', b'K', 3, 4, ..] => "a zip archive or a spreadsheet. Pipe an archive in with \
            `unzip -p FILE | udsink ...`, and export a spreadsheet as text"
            .to_owned(),
        _ if start.starts_with(b"PAR1\x15") => table("a Parquet file"),
        _ if start.starts_with(b"Obj\x01") => table("an Avro file"),
        _ if start.starts_with(b"SQLite format 3\0") => table("a SQLite database"),
        _ if start.get(257..262) == Some(b"ustar") && start.contains(&0) => {
            "a tar archive. Pipe it in with `tar -xOf FILE | udsink ...`".to_owned()
        }
        _ => return Ok(()),
    };
    Err(Cause::record(format!("the input is {what}")))
}

/// Refuses bytes that are plainly not text. Text in a legacy encoding passes, and so does text with
/// a stray NUL or with a control character between its fields.
pub(super) fn refuse_binary(start: &[u8]) -> Result<(), Cause> {
    let is_control = |byte: u8| byte < b' ' && !byte.is_ascii_whitespace() && byte != 0x1b;
    let controls = start.iter().filter(|&&byte| is_control(byte)).count();
    // A character that is cut off at the end has no `error_len`.
    let not_utf8 = str::from_utf8(start).is_err_and(|error| error.error_len().is_some());
    // One in ten random bytes is a control character.
    if controls < 4.max(start.len() / 20) || !(not_utf8 || start.contains(&0)) {
        return Ok(());
    }
    Err(Cause::record(
        "the input is not text. If it is UTF-16 with no byte-order mark, or UTF-32, save it as \
         UTF-8. To send binary values, write them as `value_base64` in `--format records`. To cut \
         the input at each newline byte all the same, pass `--format lines`",
    ))
}
