use std::io::{self, BufRead, BufReader};
use std::path::Path;

use udsink::ResponseType::{Failure, FallBack, Success};
use udsink::convert::{self, Convert, Converters};
use udsink::sinks::Stdout;
use udsink::{OnPoison, testing};

use crate::scratch::{child, in_child, store};

/// What the child printed between the test runner's own lines.
fn printed() -> Vec<String> {
    let output = child("", Path::new("")).output().unwrap();
    assert!(output.status.success(), "{output:?}");
    let stdout = String::from_utf8(output.stdout).unwrap();
    let ours = stdout.lines().skip_while(|&line| line != "running 1 test");
    let ours = ours.skip(1).take_while(|&line| line != ".");
    ours.map(str::to_owned).collect()
}

#[tokio::test]
async fn each_message_is_one_line_of_plain_text() {
    if in_child().is_some() {
        let values: [&[u8]; 6] = [
            b"plain\tcaf\xc3\xa9",
            b"ends\n",
            b"two\r\nlines",
            b"\x1b[2J\xc2\x9b",
            b"\xff\x00",
            b"",
        ];
        return store(&Stdout::new(convert::bytes), values).await;
    }
    let lines = [
        "plain\tcafé",
        "ends",
        r"two\u000d\nlines",
        r"\u001b[2J\u009b",
        r"\xff\u0000",
        "",
    ];
    assert_eq!(printed(), lines);
}

#[tokio::test]
async fn any_converter_is_an_encoder_and_what_it_refuses_is_poison() {
    if in_child().is_some() {
        let double = Stdout::new(convert::i64.map(|n| (2 * n).to_string()));
        let outcomes = testing::send(&double, ["1", "x", "3"]).await;
        assert_eq!(outcomes.types(), [Success, FallBack, Success]);
        let named = Stdout::new(Converters::new().named::<String>("utf8").unwrap());
        let outcomes = testing::send(&named.on_poison(OnPoison::Retry), [&b"\xff"[..], b"a"]).await;
        return assert_eq!(outcomes.types(), [Failure, Success]);
    }
    assert_eq!(printed(), ["2", "6", "a"]);
}

#[tokio::test(start_paused = true)]
async fn a_closed_pipe_is_a_failure() {
    if in_child().is_some() {
        io::read_to_string(io::stdin()).unwrap();
        let sink = Stdout::new(convert::bytes);
        for _ in 0..2 {
            eprintln!("{}", testing::send(&sink, ["a"]).await[0].error().unwrap());
        }
        // Before the test runner finds the pipe closed too.
        std::process::exit(0);
    }
    let mut child = child("", Path::new("")).spawn().unwrap();
    let mut lines = BufReader::new(child.stdout.take().unwrap()).lines();
    assert!(lines.any(|line| line.unwrap() == "running 1 test"));
    drop(lines);
    let output = child.wait_with_output().unwrap();
    let failure = "cannot write to stdout: Broken pipe (os error 32)\n";
    assert_eq!(String::from_utf8_lossy(&output.stderr), failure.repeat(2));
    assert!(output.status.success());
}
