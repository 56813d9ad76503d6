use udsink_testkit::postgres::Cluster;

use crate::sink::BINARY;

/// Runs `udsink verify` with one template, through its faulty proxy.
fn verify(template: &str, flags: &[&str]) {
    let cluster = Cluster::new();
    let input = cluster.path("order");
    std::fs::write(&input, template).unwrap();
    let read = format!(
        "psql -XAtc 'SELECT id, customer FROM orders' {}",
        cluster.url()
    );
    let output = udsink_testkit::udsink()
        .args(["verify", "--read", &read, "--seed", "1", "--input"])
        .arg(input)
        .args(flags)
        .args(["--proxy", &format!("127.0.0.1:{}", cluster.port)])
        .args(["--env", "DATABASE_URL=postgres://sink@{{proxy}}/postgres"])
        .args(["--", BINARY])
        .output()
        .unwrap();
    let [report, log] = [&output.stdout, &output.stderr].map(|text| String::from_utf8_lossy(text));
    assert!(output.status.success(), "{report}{log}");
    println!("{report}");
}

#[test]
#[ignore = "needs PostgreSQL"]
fn it_passes_verify_on_new_orders() {
    let template = r#"{"id":"{{mark}}","customer":"c1","cents":100}"#;
    verify(template, &["--exactly-once"]);
}

#[test]
#[ignore = "needs PostgreSQL"]
fn it_passes_verify_on_updates() {
    let template = r#"{"id":"{{key}}","customer":"{{mark}}","cents":{{version}}}"#;
    verify(template, &[]);
}
