//! Each `sslmode`, against each kind of server.

use crate::cluster::{Cluster, TABLE};
use crate::sink::{NO_RETRY, Sink, assert_stored_at_once, orders};

/// `ca.crt` has signed `signed.crt`. `own.crt` is self-signed, and `other.crt` names another host.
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
    make other -addext subjectAltName=DNS:db.invalid $sign";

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
    let url = cluster.url().replace("sink@", "sink:p%40ss@") + options;
    let trusted = cluster.path(trusted);
    let env = [
        ("DATABASE_URL", &*url),
        ("SSL_CERT_FILE", trusted.to_str().unwrap()),
    ];
    Sink::with_env(&env, NO_RETRY)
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
    start(&cluster, "?sslmode=require", "missing.crt").wait_for_log("set SSL_CERT_FILE");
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
    for trusted in ["ca.crt", "other.crt"] {
        assert_refuses(&cluster, "?sslmode=require", trusted, "not valid for name");
    }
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
