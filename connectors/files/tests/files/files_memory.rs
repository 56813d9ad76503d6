//! The memory that one large message takes to become CSV. `--nocapture` shows the figures.
#![cfg(target_os = "linux")]

use std::fs;

use tempfile::tempdir;
use udsink::connector::guarded;
use udsink::sinks::{Csv, Files};
use udsink::{Context, Datum, Outcome, convert, testing};

use crate::scratch::{child, in_child};

const SIZE: usize = 4 << 20;

fn peak_bytes() -> f64 {
    let status = fs::read_to_string("/proc/self/status").unwrap();
    let (_, rest) = status.split_once("VmHWM:").unwrap();
    let kib: f64 = rest.split_whitespace().next().unwrap().parse().unwrap();
    kib * 1024.0
}

fn object(fields: usize, value: &str) -> String {
    let fields = Vec::from_iter((0..fields).map(|n| format!("\"{n:x}\":{value}")));
    format!("{{{}}}", fields.join(","))
}

/// Each figure has a process of its own, which starts with the message in memory.
#[tokio::test]
async fn a_large_message_takes_a_small_multiple_of_its_size() {
    if let Some(root) = in_child() {
        let datum = Datum::decode(fs::read(root.join("message")).unwrap().into()).unwrap();
        let (context, _stop) = Context::stoppable();
        let out = tempdir().unwrap();
        let sink = Files::by_key(&out, Csv::new()).unwrap();
        let before = peak_bytes();
        let is_taken = match std::env::var_os("CONVERT") {
            Some(_) => convert::csv(&datum).is_ok(),
            None => guarded(&sink, &context, vec![datum.clone()]).await[0] == Outcome::success(),
        };
        let times = (peak_bytes() - before) / datum.value().len() as f64;
        return println!("\nmeasured {is_taken} {times}");
    }

    let text = |len| format!("\"{}\"", "a\\\"b".repeat(len / 4));
    let open = "[".repeat(SIZE / 2);
    let close = "]".repeat(SIZE / 2);
    for (shape, json, fits_a_file) in [
        (
            "long",
            format!("[{}{{}}]", r#"{"a":1},"#.repeat(SIZE / 8)),
            true,
        ),
        ("wide", object(2000, &text(SIZE / 2000)), true),
        ("too wide", object(SIZE / 10, "1"), false),
        ("one cell", object(1, &text(SIZE)), true),
        ("deep", object(1, &(open + &close)), true),
    ] {
        let dir = tempdir().unwrap();
        let datum = Datum::from(testing::request(json));
        fs::write(dir.path().join("message"), datum.encoded()).unwrap();
        for (way, is_taken, most) in [("FILES", fits_a_file, 4.0), ("CONVERT", true, 7.0)] {
            let output = child("", dir.path()).env(way, "1").output().unwrap();
            let stdout = String::from_utf8_lossy(&output.stdout);
            let start = format!("measured {is_taken} ");
            let times = stdout.lines().find_map(|line| line.strip_prefix(&start));
            let times: f64 = times.expect(&stdout).parse().unwrap();
            println!("{shape}, {way}: {times:.1} times the message");
            assert!(times < most);
        }
    }
}
