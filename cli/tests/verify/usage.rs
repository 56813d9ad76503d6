//! Templates and flags, good and bad.

use std::net::TcpListener;

use crate::scratch::Scratch;

#[test]
fn the_help_warns_first() {
    let scratch = Scratch::new();
    for flag in ["-h", "--help"] {
        let run = scratch.ended(scratch.command(flag).output().unwrap(), 0);
        assert!(
            run.out
                .starts_with("The messages reach the sink's real destination")
        );
    }
}

#[test]
fn templates_are_taken_in_turn_and_marked_in_every_part() {
    let scratch = Scratch::new();
    let templates = r#"{"id": "fixed", "value": {"n": {{mark}}}}
        {"id": "o{{mark}}", "keys": ["k{{mark}}"], "headers": {"h": {{mark}}}, "value": "v"}"#;
    scratch.write("input", templates);
    let flags = "--format records --messages 3 --faults 0";
    let a = scratch.verify("describes", flags, 0).count("first_mark");
    let b = a + 1;
    let c = a + 2;
    let expected = format!(
        r#"verify-{a:x}-0 [] {{}} {{\"n\":{a}}} Some(0)
verify-{a:x}-0 [] {{}} {{\"n\":{a}}} Some(1)
o{b} ["k{b}"] {{"h": "{b}"}} v Some(0)
verify-{c:x}-0 [] {{}} {{\"n\":{c}}} Some(0)
"#
    );
    assert_eq!(scratch.read("out"), expected);
}

#[test]
fn placeholders_are_found_inside_base64() {
    let scratch = Scratch::new();
    // `\0{{mark}} {{mark_______}} {{key:a}} {{version}}\xff`
    let value = "AHt7bWFya319IHt7bWFya19fX19fX199fSB7e2tleTphfX0ge3t2ZXJzaW9ufX3/";
    scratch.write("input", format!(r#"{{"value_base64": "{value}"}}"#));
    let flags = "--format records --messages 2 --keys 1 --faults 0 --read 'tail -n 1 out'";
    let mark = scratch.verify("describes", flags, 0).count("first_mark") + 1;
    let out = scratch.read("out");
    let last = out.lines().last().unwrap();
    let key = last.split('"').nth(3).unwrap();
    let expected = format!(r#"["a", "{key}"] {{}} \x00{mark} {mark} {key} 100000002\xff"#);
    assert!(last.contains(&expected), "{last}");
}

#[test]
fn a_template_reads_the_same_however_it_was_saved() {
    let text = "\u{feff}{\r\n  \"é\": {{mark}}\r\n}\r\n\r\n";
    let utf16: Vec<_> = text.encode_utf16().flat_map(u16::to_le_bytes).collect();
    for saved in [text.as_bytes(), &utf16] {
        let scratch = Scratch::new();
        scratch.write("input", saved);
        let mut command = scratch.command_for("plain", "--input - --format json --messages 1");
        command.stdin(std::fs::File::open(scratch.path("input")).unwrap());
        let mark = scratch
            .ended(command.output().unwrap(), 0)
            .count("first_mark");
        assert_eq!(scratch.read("out"), format!("{{\"é\":{mark}}}\n"));
    }
}

#[test]
fn bad_usage_is_refused_before_a_sink_starts() {
    // Nothing can listen on the port of a connection's own end.
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let connection = std::net::TcpStream::connect(listener.local_addr().unwrap()).unwrap();
    let closed = connection.local_addr().unwrap();
    let unreachable = format!("--proxy {closed} --env A={{{{proxy}}}}");
    let unused = format!("--proxy {closed}");
    let tcp = format!("--proxy {closed} --only http-500");
    let open = listener.local_addr().unwrap();
    let twice = format!("--proxy {open} --proxy {open} --env A={{{{proxy}}}}");
    let named = format!("--proxy db={open} --env A={{{{proxy}}}}");
    let good = "{{mark}}";
    for (input, flags, why) in [
        (
            "a {{mark}}\nb {{ mark }}",
            "",
            "input: line 2: the message has no {{mark}}",
        ),
        ("\n", "", "there is no message in it"),
        (
            "{\"value\": {{mark}}",
            "--format records",
            "line 1: the input ends",
        ),
        (good, "--input none", "cannot read none"),
        (good, "--input /dev/zero", "over 64 MiB"),
        (good, "--json input", "would overwrite input"),
        (good, "--messages 0", "--messages"),
        (good, "--messages 9 --faults 4", "needs --messages 10"),
        (good, "--keys 5", "--keys needs {{key}}"),
        (good, "--only redeliver", "needs {{key}} in a template"),
        (good, "--only kill --skip kill", "use --faults 0"),
        ("{{key}}", "", "there is nothing to delete"),
        ("{{key}} {{mark}}", "--keys 3000", "needs --messages 3001"),
        (
            "{{key:a}} {{mark}}\n{{key:b}}",
            "",
            "{{key:b}} and no {{mark}} is a delete",
        ),
        (
            "{{key:a}} {{key}} {{mark}}",
            "",
            "line 1: the message has both {{key}} and {{key:a}}",
        ),
        ("{{key: a}} {{mark}}", "", "a key's name has only"),
        (
            r#"{"value_base64": "A{{mark}}"}"#,
            "--format records",
            "encode it with the rest",
        ),
        (good, "--read ''", "--read"),
        (good, "--only stall", "the fault stall needs --proxy"),
        (good, "--volume .:/b", "cannot be used with"),
        (good, "--volume none:/b", "none: No such file"),
        (good, "--volume .", "expected DIR:PATH"),
        (good, "--env A={{proxy}}", "{{proxy}} needs --proxy"),
        (
            good,
            "--env A={{proxy:db}}",
            "{{proxy:db}} needs --proxy db=HOST:PORT",
        ),
        (good, &twice, "two proxies would be {{proxy}}"),
        (good, &named, "Put {{proxy:db}} where"),
        (good, "--proxy =localhost:1", "a proxy's name has only"),
        (good, "--proxy localhost", "expected HOST:PORT"),
        (good, "--proxy https://localhost:1", "only plain HTTP"),
        (
            good,
            "--proxy http://localhost:1/a",
            "The rest of the URL goes in --env",
        ),
        (good, &tcp, "needs --proxy http://HOST:PORT"),
        (good, &unused, "the sink would not use the proxy"),
        (good, &unreachable, "cannot reach the destination"),
    ] {
        let scratch = Scratch::new();
        scratch.write("input", input);
        scratch.verify("files", flags, 2).says(why);
        assert_eq!(
            (
                scratch.read("pids").as_str(),
                scratch.read("input").as_str()
            ),
            ("", input)
        );
    }
    let scratch = Scratch::new();
    let missing = scratch.command("-- ./none").output().unwrap();
    scratch.ended(missing, 2).says("cannot run `./none`");
}
