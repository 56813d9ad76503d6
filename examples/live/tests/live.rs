use std::fs;
use std::io::{BufRead, BufReader, Write};
use std::net::TcpStream;
use std::process::Stdio;

use udsink_testkit::{Example, udsink};

const BINARY: &str = env!("CARGO_BIN_EXE_example-live");

fn subscribe(address: &str, query: &str) -> impl Iterator<Item = String> + use<> {
    let mut socket = TcpStream::connect(address).unwrap();
    write!(socket, "GET /events{query} HTTP/1.0\r\n\r\n").unwrap();
    let mut lines = BufReader::new(socket).lines().map(Result::unwrap);
    assert!(lines.any(|line| line == ": connected"));
    lines.filter_map(|line| Some(line.strip_prefix("data: ")?.to_owned()))
}

#[test]
fn messages_are_streamed_by_key() {
    let dir = tempfile::tempdir().unwrap();
    let mut run = udsink()
        .args(["run", "--format", "records", "--", BINARY])
        .env("OUT_DIR", dir.path())
        .env("LISTEN", "127.0.0.1:0")
        .stdin(Stdio::piped())
        .stdout(Stdio::null())
        .stderr(Stdio::piped())
        .spawn()
        .unwrap();
    let mut log = BufReader::new(run.stderr.take().unwrap()).lines();
    let address =
        log.find_map(|line| Some(line.ok()?.split_once("open http://")?.1.replace('/', "")));
    let [all, us] = ["", "?key=us"].map(|query| subscribe(address.as_ref().unwrap(), query));

    let mut input = run.stdin.take().unwrap();
    input
        .write_all(&fs::read("messages.jsonl").unwrap())
        .unwrap();
    input
        .write_all(br#"{"keys": ["x", "us"], "value": "last"}"#)
        .unwrap();
    input.write_all(b"\n").unwrap();
    let boston = "a shop has opened in Boston";
    let first = [
        r#"{"order":1,"cents":450}"#,
        boston,
        "two lines,",
        "and a café",
    ];
    assert_eq!(Vec::from_iter(all.take(4)), first);
    assert_eq!(Vec::from_iter(us.take(2)), [boston, "last"]);
    drop(input);
    // One of the messages is not text, and this run has no fallback sink for it.
    assert_eq!(run.wait().unwrap().code(), Some(1));
}

#[test]
fn messages_are_stored_with_nobody_listening_and_can_be_sent_again() {
    let dirs = [(); 2].map(|()| tempfile::tempdir().unwrap());
    let [first, second] = dirs.each_ref().map(|dir| dir.path().join("messages.jsonl"));
    let run = |dir: usize, input| {
        let env = &[
            ("OUT_DIR", dirs[dir].path().to_str().unwrap()),
            ("LISTEN", "127.0.0.1:0"),
        ];
        Example {
            binary: BINARY,
            env,
        }
        .run(input, &[])
    };
    let statuses = ["success", "success", "success", "fallback", "success"];
    assert_eq!(run(0, "messages.jsonl".into()).statuses(), statuses);
    let stored = fs::read_to_string(&first).unwrap();
    let third = r#"{"id":"input-3-0","keys":["eu"],"value":"two lines,\nand a café"}"#;
    assert_eq!(stored.lines().nth(2), Some(third));
    assert_eq!(run(1, first).statuses(), ["success"; 4]);
    assert_eq!(fs::read_to_string(second).unwrap(), stored);
}

#[test]
fn it_conforms() {
    let dir = tempfile::tempdir().unwrap();
    let env = &[
        ("OUT_DIR", dir.path().to_str().unwrap()),
        ("LISTEN", "127.0.0.1:0"),
    ];
    Example {
        binary: BINARY,
        env,
    }
    .check("messages.jsonl", &[]);
}
