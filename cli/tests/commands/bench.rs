use std::collections::HashSet;

use serde_json::{Value, json};
use udsink_testkit::wait_for;

use crate::scratch::{Exits, Running, Scratch};

/// One batch to warm up, and one to measure.
const BRIEF: &str = "bench --duration 0 --warm-up 0";

#[test]
fn messages_look_like_the_engines_and_never_repeat() {
    let scratch = Scratch::new();
    let load = "--rounds 2 --streams 2 --batch-size 150 --value-size 300 --keys 7";
    scratch
        .udsink(&format!("{BRIEF} {load} -- SCRIPTED"))
        .exits(0);

    let batches = scratch.batches("primary");
    assert_eq!(batches.iter().map(Vec::len).collect::<Vec<_>>(), [150; 8]);
    let messages = batches.concat();
    let distinct = |field| {
        messages
            .iter()
            .map(|m| &m[field])
            .collect::<HashSet<_>>()
            .len()
    };
    assert_eq!((distinct("id"), distinct("keys")), (1200, 7));
    for message in &messages {
        let value: Value = serde_json::from_str(message["value"].as_str().unwrap()).unwrap();
        assert_eq!(value["id"], message["id"]);
        assert_eq!([&message["size"], &message["retry_count"]], [300, 0]);
        assert_eq!(message["headers"].as_object().unwrap().len(), 2);
        assert!(message["watermark"].as_str() > Some("2025"));
        assert!(message["watermark"].as_str() < message["event_time"].as_str());
    }
    assert_eq!((scratch.departed(), scratch.closed()), (2, 4));
}

#[test]
fn values_have_the_size_that_was_asked_for() {
    for (size, bytes) in [("10", 10), ("64KiB", 65536)] {
        let scratch = Scratch::new();
        let load = format!("--rounds 1 --batch-size 1 --keys 1 --value-size {size}");
        scratch
            .udsink(&format!("{BRIEF} {load} -- SCRIPTED"))
            .exits(0);
        assert_eq!(scratch.batches("primary")[1][0]["size"], bytes);
    }
}

#[test]
fn two_sinks_are_compared_in_a_table_and_as_json() {
    let scratch = Scratch::new();
    let words = format!("{BRIEF} --rounds 1 --against SCRIPTED --json out.json -- SCRIPTED");
    let table = scratch.udsink(&words).exits(0).out;
    for row in ["ratio", "messages/s", "MB/s", "p50", "p99", "CPU", "memory"] {
        assert!(table.contains(row), "{table}");
    }

    let report: Value = serde_json::from_str(&scratch.read("out.json")).unwrap();
    let rate = |of: &str| report[of]["messages_per_second"].as_f64().unwrap();
    assert!((rate("ratios") - rate("sink") / rate("against")).abs() < 1e-6);
    assert_eq!(scratch.departed(), 2);
}

#[test]
#[cfg(target_os = "linux")]
fn a_running_sink_is_measured_and_left_running() {
    let scratch = Scratch::new();
    let mut sink = scratch.running_sink();
    let words = format!("{BRIEF} --rounds 1 --socket-dir . --json");
    let report: Value = serde_json::from_str(&scratch.udsink(&words).exits(0).out).unwrap();
    assert_eq!(report["against"], json!(null));
    assert!(report["sink"]["cpu_us_per_message"].as_f64() > Some(0.0));
    assert!(report["sink"]["peak_memory_bytes"].as_f64() > Some(1e6));
    assert!(sink.0.try_wait().unwrap().is_none());
}

#[test]
fn a_sink_that_does_not_store_everything_gets_no_figures() {
    for (script, complaint) in [
        ("fail disk", "answered FAILURE for bench-"),
        ("fallback", "answered FALLBACK"),
        ("status 9", "the unknown status 9"),
        ("forget", "missing: [\"bench-"),
        ("twice", "repeated: [\"bench-"),
        ("exit", "the scripted sink's last words"),
    ] {
        let scratch = Scratch::new();
        let mut bench = scratch.udsink(&format!("{BRIEF} -- SCRIPTED"));
        let printed = bench.env("SCRIPTED_SCRIPT", script).exits(1);
        assert_eq!(printed.says(complaint).out, "");
        assert_eq!(scratch.departed(), 1);
    }
}

#[test]
fn a_load_past_the_limits_is_refused() {
    for (flags, complaint) in [
        ("--value-size 9", "from 10 bytes to 63MiB"),
        ("--value-size 64MiB", "from 10 bytes to 63MiB"),
        ("--value-size 60MiB", "lower --batch-size"),
        ("--batch-size 0", "--batch-size"),
        ("--duration soon", "such as 500ms"),
    ] {
        let mut bench = Scratch::new().udsink(&format!("bench {flags} -- SCRIPTED"));
        bench.current_dir("/").exits(2).says(complaint);
    }
}

#[test]
fn results_may_leave_the_order_at_any_point_but_each_id_needs_one() {
    for (order, complaint) in [
        ("0,1,2,3", None),
        ("0,1,3,2", None),
        ("1,0,2,3", None),
        ("0,1,2", Some(("missing", 3))),
        ("0,1,3", Some(("missing", 2))),
        ("0,1,2,3,3", Some(("repeated", 3))),
        ("0,1,1,2,3", Some(("repeated", 1))),
        ("0,2,1,2,3", Some(("repeated", 2))),
    ] {
        let scratch = Scratch::new();
        let mut bench = scratch.udsink(&format!("{BRIEF} --rounds 1 --batch-size 4 -- SCRIPTED"));
        let printed = bench
            .env("SCRIPTED_ORDER", order)
            .exits(complaint.is_some().into());
        match complaint {
            Some((kind, index)) => {
                let id = &scratch.batches("primary")[0][index]["id"];
                printed.says(&format!("each id; {kind}: [{id}]"));
            }
            None => assert!(printed.out.contains("messages/s"), "{order}"),
        }
    }
}

#[test]
fn a_bad_path_for_the_json_costs_no_round() {
    let scratch = Scratch::new();
    let mut bench = scratch.udsink(&format!("{BRIEF} --json no/such -- SCRIPTED"));
    bench.exits(2).says("cannot write no/such");
    assert_eq!(scratch.departed(), 0);
}

#[test]
fn a_late_handshake_draws_a_note() {
    let scratch = Scratch::new();
    let mut bench = scratch.udsink("bench --env SCRIPTED_MUTE=1 -- SCRIPTED");
    bench.stderr(std::fs::File::create(scratch.path("stderr")).unwrap());
    let _bench = Running(bench.spawn().unwrap());
    wait_for("the note", || {
        scratch.read("stderr").find("sink's handshake")
    });
}

#[test]
fn an_inputs_messages_are_sent_with_new_ids_and_marks() {
    let scratch = Scratch::new();
    let lookalike = "bench-################-0";
    let records = [
        json!({"keys": [lookalike], "value": "{{mark}} {{mark}}", "headers": {"h": lookalike}}),
        json!({"value": lookalike.repeat(2000), "event_time": 1000, "watermark": 500}),
        json!({"value": ""}),
    ];
    std::fs::write(scratch.path("input"), json!(records).to_string()).unwrap();
    let load = "--rounds 2 --batch-size 5 --input input --format records --json out";
    scratch
        .udsink(&format!("{BRIEF} {load} -- SCRIPTED"))
        .exits(0);

    let (mut ids, mut marks) = (HashSet::new(), HashSet::new());
    for batch in scratch.batches("primary") {
        let sizes: Vec<_> = batch.iter().map(|message| &message["size"]).collect();
        assert_eq!(sizes, [31, 48_000, 0, 31, 48_000]);
        ids.extend(batch.iter().map(|message| message["id"].clone()));
        for marked in [&batch[0], &batch[3]] {
            assert_eq!(
                [&marked["keys"][0], &marked["headers"]["h"]],
                [lookalike; 2]
            );
            let (first, second) = marked["value"].as_str().unwrap().split_once(' ').unwrap();
            assert!(first == second && !first.starts_with('0'), "{marked}");
            marks.insert(first.parse::<u64>().unwrap());
        }
        assert_eq!(batch[1]["value"], lookalike.repeat(50)[..1000]);
        assert_eq!(batch[1]["event_time"], "1970-01-01T00:00:01Z");
    }
    assert_eq!((ids.len(), marks.len()), (20, 8));
    let report: Value = serde_json::from_str(&scratch.read("out")).unwrap();
    assert_eq!([&report["value_size"], &report["keys"]], [96_062 / 5, 2]);
}

#[test]
fn a_bad_input_gets_no_figures() {
    for (input, flags, status, complaint) in [
        (
            "ok\n\nfallback",
            "--rounds 1",
            1,
            "FALLBACK for the message on line 3",
        ),
        ("\n", "--rounds 1", 2, "input has no messages"),
        ("ok", "--format json", 2, "input: line 1"),
        ("ok", "--keys 3", 2, "cannot be used with"),
        ("ok", "--json ./input", 2, "would overwrite the input"),
    ] {
        let scratch = Scratch::new();
        std::fs::write(scratch.path("input"), input).unwrap();
        let mut bench = scratch.udsink(&format!("{BRIEF} --input input {flags} -- SCRIPTED"));
        assert_eq!(bench.exits(status).says(complaint).out, "");
    }
}
