//! Settings that the sink refuses before it connects.

use std::{net::TcpListener, process::Command};

use crate::sink::BINARY;

#[track_caller]
fn assert_refused(env: &[(&str, &str)], name: &str, cause: &str) {
    let mut command = Command::new(BINARY);
    let output = command.envs(env.iter().copied()).output().unwrap();
    let printed = String::from_utf8([output.stdout, output.stderr].concat()).unwrap();
    assert!(!output.status.success(), "{printed}");
    assert!(!printed.contains("hunter2"), "{printed}");
    assert!(
        printed.contains(name) && printed.contains(cause),
        "{printed}"
    );
}

#[test]
fn a_bad_url_is_refused_with_its_cause_and_without_its_password() {
    let server = TcpListener::bind("127.0.0.1:0").unwrap();
    let host = server.local_addr().unwrap();
    let url = format!("postgres://u:hunter2@{host}");
    for (url, cause) in [
        (String::new(), "set DATABASE_URL"),
        ("user=u password=hunter2".into(), "names no host"),
        (format!("mysql://u:hunter2@{host}/db?a=b"), "must be"),
        (format!("jdbc:{url}/db?sslmode=require"), "`jdbc:`"),
        (format!("'{url}/db?sslmode=require'"), "quote"),
        (format!("\"{url}/db?sslmode=require\""), "quote"),
        (format!("\u{feff}{url}/db?sslmode=require"), "must be"),
        ("host=/a password=b hunter2=c".into(), "must be"),
        (format!("postgres://{host}?password=a&hunter2=b"), "must be"),
        (format!("postgres://u:a@hunter2@{host}/db"), "%40"),
        (format!("postgres://{host}/db?password=a@hunter2"), "%40"),
        (format!("{url}x/db"), "option `port`"),
        (format!("{url}/db?sslmode=on"), "option `sslmode`"),
        (format!("{url}/db?sslcert=c"), "option `sslcert`"),
        (format!("{url}/db?sslrootcert=ca"), "PGSSLROOTCERT"),
        ("host=/a,/b,/c port=1,2".into(), "differ in length"),
    ] {
        assert_refused(&[("DATABASE_URL", &url)], "DATABASE_URL", cause);
    }
}

#[test]
fn a_check_that_psql_would_make_is_never_skipped() {
    for (name, value, cause) in [
        ("PGSSLMODE", "verify_full", "not a mode"),
        ("PGGSSENCMODE", "require", "remove it"),
        ("PGREQUIREAUTH", "scram-sha-256", "remove it"),
        ("PGSERVICE", "shop", "remove it"),
        ("PGSSLCRL", "revoked.pem", "remove it"),
        ("PGSSLMINPROTOCOLVERSION", "TLSv1.3", "remove it"),
    ] {
        let env = [("DATABASE_URL", "host=/nowhere"), (name, value)];
        assert_refused(&env, name, cause);
    }
}
