use udsink_testkit::Example;

const WORKERS: Example = Example {
    binary: env!("CARGO_BIN_EXE_example-workers"),
    env: &[],
};

#[test]
fn each_sensors_state_lasts_from_batch_to_batch() {
    let run = WORKERS.run("readings.jsonl", &["--batch-size", "1"]);
    assert_eq!(
        run.statuses(),
        [&["success"; 5][..], &["fallback"; 2]].concat()
    );
    let records = run.stdout.lines().filter(|line| line.starts_with("worker"));
    let records = records.filter_map(|line| Some(line.split_once(": ")?.1));
    let expected = [
        r#""temperature/oslo" reached 4.5"#,
        r#""temperature/lima/coast" reached 19"#,
        r#""wind/oslo" reached 11"#,
        r#""temperature/oslo" reached 6"#,
    ];
    assert_eq!(records.collect::<Vec<_>>(), expected);
}

#[test]
fn it_conforms() {
    WORKERS.check("readings.jsonl", &[]);
}
