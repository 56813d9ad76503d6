use udsink_testkit::{Example, binary};

const ORDERS: Example = Example {
    binary: env!("CARGO_BIN_EXE_example-on-success"),
    env: &[],
};

#[test]
fn confirmations_reach_the_on_success_sink() {
    let log = format!("'{}'", binary("example-log").display());
    let run = ORDERS.run("orders.jsonl", &["--on-success", &log]);
    assert_eq!(
        run.statuses(),
        [
            "on_success",
            "on_success",
            "success",
            "on_success",
            "fallback"
        ]
    );
    // The sink tried the fourth order again by itself.
    assert_eq!(run.results[3]["attempts"], 1);
    let confirmed = run
        .stdout
        .lines()
        .filter_map(|line| line.strip_prefix("on-success sink got "));
    let expected = [
        r#"["eu"] receipt for order 1"#,
        r#"["us"] {"order":2,"cents":499,"confirm":"original"}"#,
        r#"["jp"] receipt for order 4"#,
    ];
    assert_eq!(confirmed.collect::<Vec<_>>(), expected);
}

#[test]
fn one_program_plays_all_three_roles() {
    let dir = tempfile::tempdir().unwrap();
    let sink = format!("'{}'", ORDERS.binary);
    let fallback = format!("OUT_DIR='{}' {sink}", dir.path().display());
    let roles = ["--on-success", &sink, "--fallback", &fallback];
    let run = ORDERS.run("orders.jsonl", &roles);
    assert!(run.stdout.lines().any(|line| line == "receipt for order 1"));

    let letters = std::fs::read_to_string(dir.path().join("local.0.jsonl")).unwrap();
    let letter: serde_json::Value = letters.parse().unwrap();
    assert!(letter["error"].as_str().unwrap().contains("a lot"));
}

#[test]
fn it_conforms() {
    // The check sends each order a thousand times, and one with an outage costs a backoff each time.
    let orders = include_str!("../orders.jsonl").lines();
    let steady: Vec<_> = orders.filter(|order| !order.contains("outages")).collect();
    let input = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&input, steady.join("\n")).unwrap();
    ORDERS.check(&input, &[]);
}
