//! Input that is not what its format reads.

use super::support::{read, reader, refusal};
use crate::input::Format::{Json, JsonArray, Kcat, Lines, Records};
use crate::input::mismatch::{Mismatch, find};

#[track_caller]
fn first_error(file: &[u8], format: Option<crate::input::Format>) -> String {
    reader(file, format)
        .next()
        .unwrap()
        .unwrap_err()
        .to_string()
}

#[test]
fn a_known_kind_of_file_is_refused_in_every_format() {
    let tar = [&b"events.jsonl"[..], &[0; 245], b"ustar\0"].concat();
    for (start, remedy) in [
        (&b"\x1f\x8b\x08\0"[..], "`gzip -dc FILE |"),
        (b"\x28\xb5\x2f\xfd\x24", "`zstd -dc FILE |"),
        (b"\xfd7zXZ\0", "`xz -dc FILE |"),
        (b"\x04\x22\x4d\x18", "`lz4 -dc FILE |"),
        (b"BZh91AY&SY", "`bzip2 -dc FILE |"),
        (b"PK\x03\x04", "`unzip -p FILE |"),
        (b"PAR1\x15\x04", "a Parquet file"),
        (b"Obj\x01\x04", "an Avro file"),
        (b"SQLite format 3\0", "a SQLite database"),
        (&tar, "`tar -xOf FILE |"),
    ] {
        let formats = [Lines, Records, Json, JsonArray, Kcat].map(Some);
        for format in formats.into_iter().chain([None]) {
            let error = first_error(&[start, b"\nrest\n"].concat(), format);
            assert!(error.contains(remedy), "{error}");
        }
    }
}

#[test]
fn a_compressed_file_after_a_plain_one_ends_the_input() {
    let error = refusal(b"plain\n\x1f\x8b\x08\0\nrest", None);
    assert!(
        error.starts_with("line 2: the input is compressed"),
        "{error}"
    );
}

#[test]
fn what_is_plainly_not_lines_of_text_needs_the_format_by_name() {
    let mut random = vec![0; 4096];
    fastrand::Rng::with_seed(1).fill(&mut random);
    for (file, remedy) in [
        (&random[..], "is not text"),
        (b"a\0\n\0b\0\n\0", "UTF-16 with no byte-order mark"),
        (b"\xff\xfe\0\0a\0\0\0b\0\0\0c\0\0\0\n\0\0\0", "UTF-32"),
        (b"{\n\"order\": 1\n}", "`--format json`"),
        (
            b"[{\"order\": 1},\n{\"order\": 2}]",
            "`--format json-array`",
        ),
        (b"one\rtwo\r", "end in CR alone"),
        (
            br#"{"version":1,"value_base64":"aGk="}"#,
            "`--format records`",
        ),
    ] {
        let error = first_error(file, None);
        assert!(error.contains(remedy), "{error}");
        assert!(!read(file, Lines).is_empty());
    }
}

#[test]
fn unusual_text_is_sent_as_it_is() {
    for line in [
        &b"caf\xe9 cr\xe8me"[..],
        b"1\x012\x013\x014\x015",
        b"\x1b[1ma\x1b[0m \x1b[1m\xe9\x1b[0m",
        b"one\0two",
        b"[INFO] started",
        b"BZh, PAR1 and PK",
        br#"{"sensor": "a", "value": 1}"#,
    ] {
        assert!(find(line, None).is_none());
        assert_eq!(read(line, None)[0].request().value, line);
    }
}

#[test]
fn what_may_be_meant_only_draws_a_warning() {
    for (first, format, remedy) in [
        (r#"{"keys": ["a"], "value": 1}"#, None, "`--format records`"),
        (r#"{"order": 1"#, None, "`--format json`"),
        (r#"[ {"order": 1} ]"#, None, "`--format json-array`"),
        (r#"[{"order":1}]"#, Some(Json), "`--format json-array`"),
    ] {
        let found = find(first.as_bytes(), format);
        let warns = matches!(&found, Some(Mismatch::Possible(text)) if text.contains(remedy));
        assert!(warns, "{found:?}");
    }
    assert!(find(b"[1,2]", Some(Json)).is_none());
}
