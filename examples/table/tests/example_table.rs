//! PostgreSQL's programs must be on the path.

use std::process::Command;

use udsink_testkit::postgres::Cluster;

const BINARY: &str = env!("CARGO_BIN_EXE_example-table");

/// Runs the sink on these lines, and gives what `udsink run` printed.
fn run(cluster: &Cluster, env: &[(&str, &str)], lines: &str) -> String {
    let input = cluster.path("input");
    std::fs::write(&input, lines).unwrap();
    let mut udsink = udsink_testkit::udsink();
    udsink
        .args(["run", "--input"])
        .arg(input)
        .args(["--", BINARY]);
    udsink
        .env("DATABASE_URL", cluster.url())
        .envs(env.iter().copied());
    let output = udsink.output().unwrap();
    String::from_utf8([output.stdout, output.stderr].concat()).unwrap()
}

#[test]
#[ignore = "needs PostgreSQL"]
fn the_sample_is_stored_but_for_its_two_bad_events() {
    let cluster = Cluster::new();
    cluster.query(include_str!("../events.sql"));
    let printed = run(
        &cluster,
        &[("TABLE", "events")],
        include_str!("../events.jsonl"),
    );
    assert!(printed.contains("unknown_column"), "{printed}");
    assert_eq!(
        cluster.query("SELECT id, kind, amount, tags, details FROM events ORDER BY id"),
        "1|order|13.00|{new,café}|\n2|refund|-0.10000000000000000001|{}|{\"order\": 1}"
    );
}

#[test]
#[ignore = "needs PostgreSQL"]
fn the_variables_choose_the_rules() {
    let cluster = Cluster::new();
    cluster.query(r#"CREATE TABLE "My T" (a int, b int, v int, UNIQUE (a, b))"#);
    let lines = [2, 3, 1].map(|v| format!(r#"{{"a":1,"b":1,"v":{v},"other":0}}"#));
    for (rule, expected) in [
        (("VERSION_COLUMN", "v"), "3"),
        (("KEEP_FIRST", "true"), "2"),
    ] {
        let env = [
            ("TABLE", "\"My T\""),
            ("KEY_COLUMNS", "a, b"),
            ("IGNORE_UNKNOWN_FIELDS", "true"),
            rule,
        ];
        let printed = run(&cluster, &env, &lines.join("\n"));
        let stored = cluster.query(r#"DELETE FROM "My T" RETURNING v"#);
        assert_eq!(stored, expected, "{printed}");
    }
}

#[test]
fn a_missing_or_mistyped_variable_is_named() {
    for (table, keep_first, cause) in [("", "", "set TABLE"), ("t", "yes", "KEEP_FIRST must be")] {
        let mut sink = Command::new(BINARY);
        let output = sink
            .env("TABLE", table)
            .env("KEEP_FIRST", keep_first)
            .output()
            .unwrap();
        assert!(!output.status.success());
        assert!(String::from_utf8_lossy(&output.stderr).contains(cause));
    }
}

/// Runs `udsink verify` with one template, through its faulty proxy.
fn verify(template: &str, flags: &[&str]) {
    let cluster = Cluster::new();
    cluster.query("CREATE TABLE t (id text PRIMARY KEY, mark text, version bigint)");
    let input = cluster.path("template");
    std::fs::write(&input, template).unwrap();
    let read = format!("psql -XAtc 'SELECT id, mark FROM t' {}", cluster.url());
    let output = udsink_testkit::udsink()
        .args(["verify", "--read", &read, "--seed", "1", "--input"])
        .arg(input)
        .args(flags)
        .args(["--proxy", &format!("127.0.0.1:{}", cluster.port)])
        .args(["--env", "DATABASE_URL=postgres://sink@{{proxy}}/postgres"])
        .args(["--env", "TABLE=t", "--", BINARY])
        .output()
        .unwrap();
    let [report, log] = [&output.stdout, &output.stderr].map(|text| String::from_utf8_lossy(text));
    assert!(output.status.success(), "{report}{log}");
}

#[test]
#[ignore = "needs PostgreSQL"]
fn it_passes_verify_on_new_rows() {
    verify(r#"{"id":"{{mark}}"}"#, &["--exactly-once"]);
}

#[test]
#[ignore = "needs PostgreSQL"]
fn it_passes_verify_on_updates() {
    let template = r#"{"id":"{{key}}","mark":"{{mark}}","version":{{version}}}"#;
    verify(template, &["--env", "VERSION_COLUMN=version"]);
}
