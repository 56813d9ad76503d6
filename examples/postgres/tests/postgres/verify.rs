use crate::cluster::Cluster;
use crate::sink::BINARY;

#[test]
#[ignore = "needs PostgreSQL"]
fn it_passes_verify_through_a_faulty_proxy() {
    let cluster = Cluster::new();
    let template = cluster.path("order");
    std::fs::write(
        &template,
        r#"{"id":"{{mark}}","customer":"c1","cents":100}"#,
    )
    .unwrap();
    let read = format!("psql -XAtc 'SELECT id FROM orders' {}", cluster.url());
    let output = udsink_testkit::udsink()
        .args([
            "verify",
            "--read",
            &read,
            "--exactly-once",
            "--seed",
            "1",
            "--input",
        ])
        .arg(template)
        .args(["--proxy", &format!("127.0.0.1:{}", cluster.port)])
        .args([
            "--env",
            "DATABASE_URL=postgres://sink@{{proxy}}/postgres",
            "--",
            BINARY,
        ])
        .output()
        .unwrap();
    let [report, log] = [&output.stdout, &output.stderr].map(|text| String::from_utf8_lossy(text));
    assert!(output.status.success(), "{report}{log}");
    println!("{report}");
}
