use std::io::{self, Read, Write};

use crate::input::{Format, Format::Lines, Reader};

use super::support::{read, savings, values};

#[test]
fn however_a_file_was_saved_its_values_are_the_same() {
    for file in savings("one\n  twö \n{\"n\": 3}\n") {
        assert_eq!(values(file, Lines), ["one", "  twö ", "{\"n\": 3}"]);
    }
    assert!(read("", Lines).is_empty());
}

#[test]
fn a_value_is_its_bytes_and_keeps_its_line() {
    let entries = read(b"\n\xe9\0\x80\n\n\nb\n", Lines);
    let seen = entries
        .iter()
        .map(|e| (e.line, e.datum.id(), e.datum.value()));
    let expected = [(2, "input-1-0", &b"\xe9\0\x80"[..]), (5, "input-2-0", b"b")];
    assert_eq!(seen.collect::<Vec<_>>(), expected);
}

#[test]
fn a_message_is_as_the_engine_sends_it_first() {
    let request = read("a", Lines).remove(0).request();
    assert!(request.event_time.unwrap().seconds > 1_700_000_000);
    assert_eq!(request.watermark, None);
    let groups = request.metadata.unwrap().sys_metadata;
    assert_eq!(groups["sink"].key_value["retry_count"], b"0");
}

#[test]
fn a_message_comes_off_a_pipe_as_soon_as_it_is_whole() {
    for (text, format) in [("a\n", Lines), ("{\"value\":\"a\"}", Format::Records)] {
        let (pipe, mut writer) = io::pipe().unwrap();
        writer.write_all(text.as_bytes()).unwrap();
        let entry = Reader::new(pipe, Some(format)).next().unwrap().unwrap();
        assert_eq!(entry.request().value, b"a");
    }
}

#[test]
fn a_line_past_a_limit_is_refused_and_ends_the_input() {
    let after_a_line =
        |size| Reader::new(b"a\n".chain(io::repeat(b'x').take(size)), Some(Lines)).skip(1);
    assert!(after_a_line(63 << 20).next().unwrap().is_ok());
    for (size, refusal) in [
        (64 << 20, "line 2: the message is over the 64 MiB"),
        (u64::MAX, "line 2: a line or record can be 96 MiB long"),
    ] {
        let mut reader = after_a_line(size);
        let error = reader.next().unwrap().unwrap_err().to_string();
        assert!(error.starts_with(refusal), "{error}");
        assert!(reader.next().is_none());
    }
}
