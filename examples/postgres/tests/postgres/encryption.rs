//! Each `sslmode`, against each kind of server.

use udsink_testkit::postgres::Cluster;

use crate::sink::{NO_RETRY, Sink, TABLE, assert_stored_at_once, orders};

/// `ca.crt` has signed `signed.crt`, and `other.crt`, which names another host. `own.crt` and
/// `expired.crt` are self-signed.
const CERTIFICATES: &str = "
    make() {
        name=$1; shift
        openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=$name \
            -keyout $name.key -out $name.crt \"$@\"
    }
    sign='-CA ca.crt -CAkey ca.key -addext basicConstraints=CA:FALSE'
    make ca
    make own -addext subjectAltName=IP:127.0.0.1
    make signed -addext subjectAltName=IP:127.0.0.1 $sign
    make other -addext subjectAltName=DNS:db.invalid $sign
    cp own.key expired.key
    openssl x509 -in own.crt -key own.key -days -1 -out expired.crt";

/// A server with this certificate, that takes a password over this `pg_hba.conf` type.
fn server(certificate: &str, connections: &str) -> Cluster {
    let cluster = Cluster::stopped();
    cluster.shell(CERTIFICATES);
    cluster.shell(&format!(
        "cp {certificate}.crt data/server.crt; cp {certificate}.key data/server.key
        echo 'ssl = on' >>data/postgresql.conf
        echo 'local all all trust' >data/pg_hba.conf
        echo '{connections} all all 127.0.0.1/32 scram-sha-256' >>data/pg_hba.conf"
    ));
    cluster.start();
    cluster.query(&format!("{TABLE} ALTER ROLE sink PASSWORD 'p@ss'"));
    cluster
}

fn start(cluster: &Cluster, options: &str, trusted: &str) -> Sink {
    start_with(cluster, options, trusted, &[])
}

fn start_with(cluster: &Cluster, options: &str, trusted: &str, more: &[(&str, &str)]) -> Sink {
    let url = cluster.url().replace("sink@", "sink:p%40ss@") + options;
    let trusted = cluster.path(trusted);
    let env = [
        ("DATABASE_URL", &*url),
        ("SSL_CERT_FILE", trusted.to_str().unwrap()),
    ];
    Sink::with_env(&[&env, more].concat(), NO_RETRY)
}

#[track_caller]
fn assert_stores(cluster: &Cluster, options: &str, trusted: &str) {
    assert_stored_at_once(&start(cluster, options, trusted).finish(&orders(0..1)), 1);
    assert_eq!(cluster.query("DELETE FROM orders RETURNING id"), "A-0");
}

/// The check at the start tells, so there is no need to wait out an order's retries.
#[track_caller]
fn assert_refuses(cluster: &Cluster, options: &str, trusted: &str, cause: &str) {
    let log = start(cluster, options, trusted).finish("").stdout;
    assert!(log.contains("not ready") && log.contains(cause), "{log}");
}

#[test]
#[ignore = "needs PostgreSQL"]
fn a_server_that_takes_only_tls_is_verified() {
    let cluster = server("signed", "hostssl");
    for options in [
        "require",
        "verify-ca",
        "verify-full&channel_binding=require",
    ] {
        assert_stores(&cluster, &format!("?sslmode={options}"), "ca.crt");
    }
    assert_refuses(&cluster, "?sslmode=require", "own.crt", "UnknownIssuer");
    assert_refuses(&cluster, "?sslmode=disable", "ca.crt", "no encryption");
    start(&cluster, "?sslmode=require", "missing.crt").wait_for_log("set PGSSLROOTCERT");
}

#[test]
#[ignore = "needs PostgreSQL"]
fn a_self_signed_certificate_can_be_trusted() {
    let cluster = server("own", "hostssl");
    assert_stores(&cluster, "?sslmode=require", "own.crt");
    assert_refuses(
        &cluster,
        "?sslmode=require",
        "ca.crt",
        "invalid peer certificate",
    );
}

#[test]
#[ignore = "needs PostgreSQL"]
fn a_certificate_for_another_host_is_refused() {
    let cluster = server("other", "host");
    assert_refuses(&cluster, "?sslmode=require", "ca.crt", "not valid for name");
}

#[test]
#[ignore = "needs PostgreSQL"]
fn with_no_sslmode_any_server_works() {
    for connections in ["host", "hostssl", "hostnossl"] {
        assert_stores(&server("own", connections), "", "missing.crt");
    }
}

#[test]
#[ignore = "needs PostgreSQL"]
fn require_never_settles_for_plain_text() {
    let cluster = server("signed", "hostnossl");
    assert_refuses(&cluster, "?sslmode=require", "ca.crt", "SSL encryption");
}

#[test]
#[ignore = "needs PostgreSQL"]
fn a_trusted_certificate_that_has_expired_is_refused() {
    let cluster = server("expired", "hostssl");
    assert_refuses(&cluster, "?sslmode=require", "expired.crt", "Expired");
}

#[test]
#[ignore = "needs PostgreSQL"]
fn psqls_variables_forbid_plain_text() {
    let cluster = server("signed", "hostnossl");
    for (variable, cause) in [
        (("PGSSLMODE", "verify-full"), "SSL encryption"),
        (("PGSSLMODE", "require\n"), "SSL encryption"),
        (("PGREQUIRESSL", "1"), "SSL encryption"),
        (("PGSSLROOTCERT", "system"), "SSL encryption"),
        (("PGCHANNELBINDING", "require"), "channel binding"),
    ] {
        let log = start_with(&cluster, "", "ca.crt", &[variable])
            .finish("")
            .stdout;
        assert!(log.contains("not ready") && log.contains(cause), "{log}");
    }
    let sink = start_with(
        &cluster,
        "?sslmode=disable",
        "ca.crt",
        &[("PGSSLMODE", "require")],
    );
    assert_stored_at_once(&sink.finish(&orders(0..1)), 1);
}

#[test]
#[ignore = "needs PostgreSQL"]
fn psqls_root_file_takes_the_place_of_the_systems() {
    let cluster = server("signed", "hostssl");
    cluster.shell("mkdir -p home/.postgresql; cp own.crt home/.postgresql/root.crt");
    let start = |trusted, variable, path| {
        let path = cluster.path(path);
        let env = [
            ("PGSSLMODE", "verify-full"),
            (variable, path.to_str().unwrap()),
        ];
        start_with(&cluster, "", trusted, &env)
    };
    for (variable, path) in [("PGSSLROOTCERT", "own.crt"), ("HOME", "home")] {
        let log = start("ca.crt", variable, path).finish("").stdout;
        assert!(log.contains("UnknownIssuer"), "{log}");
    }
    let sink = start("own.crt", "PGSSLROOTCERT", "ca.crt");
    assert_stored_at_once(&sink.finish(&orders(0..1)), 1);
}

#[test]
#[ignore = "needs PostgreSQL"]
fn an_error_that_is_not_about_tls_is_not_tried_in_plain_text() {
    let cluster = server("own", "host");
    cluster.query("ALTER SYSTEM SET log_connections = on");
    cluster.query("SELECT pg_reload_conf()");
    cluster.wait_for("SHOW log_connections", "on");
    let connections = || cluster.shell("grep -c 'received: host=127' log");
    let no_password = Sink::start(&cluster.url(), NO_RETRY).finish("").stdout;
    assert!(no_password.contains("password missing"), "{no_password}");
    assert_eq!(connections(), "1");

    cluster.query("ALTER ROLE sink SET default_transaction_read_only = on");
    assert_refuses(&cluster, "", "missing.crt", "does not allow writes");
    assert_eq!(connections(), "2");
}
