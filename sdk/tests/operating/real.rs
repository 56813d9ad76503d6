//! Against a real Prometheus and a real OpenTelemetry receiver, and over TLS.

use std::fs;
use std::path::Path;
use std::process::Command;
use std::sync::Arc;

use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use serde_json::{Value, json};
use tempfile::TempDir;
use tokio_rustls::rustls::crypto::ring;
use tokio_rustls::rustls::pki_types::pem::PemObject;
use tokio_rustls::rustls::pki_types::{CertificateDer, PrivateKeyDer};
use tokio_rustls::rustls::server::WebPkiClientVerifier;
use tokio_rustls::rustls::{RootCertStore, ServerConfig};
use udsink::testing::request;

use crate::catalog::{alerts, manual, rows};
use crate::export::trace_one;
use crate::receiver::Receiver;
use crate::subject::{ENGINE_SPAN, POD, Subject, free_address, get, send, until};

/// Runs a command in `dir`, and returns what it prints. No argument may have a space.
fn run(dir: &Path, command: &str) -> String {
    let mut words = command.split_whitespace();
    let program = words.next().unwrap();
    let output = Command::new(program).args(words).current_dir(dir).output();
    let output = output.unwrap_or_else(|error| panic!("{program}: {error}"));
    let text = String::from_utf8_lossy(&[output.stdout, output.stderr].concat()).into_owned();
    assert!(output.status.success(), "{command}\n{text}");
    text
}

/// A folder with the manual's alerts in `rules.yml`.
fn rules() -> TempDir {
    let dir = tempfile::tempdir().unwrap();
    fs::write(dir.path().join("rules.yml"), alerts()).unwrap();
    dir
}

#[test]
#[ignore = "needs promtool"]
fn the_manuals_alerts_fire_when_they_should_and_say_what_to_do() {
    let (dir, cases) = (rules(), include_str!("alerts.yml"));
    fs::write(dir.path().join("cases.yml"), cases).unwrap();
    run(dir.path(), "promtool check rules rules.yml");
    run(dir.path(), "promtool test rules cases.yml");
    let manual = manual();
    for alert in alerts()
        .lines()
        .filter_map(|line| line.split_once("- alert: "))
    {
        let alert = alert.1;
        assert!(cases.contains(&format!("\"{alert}\"")), "{alert}: no case");
        assert!(
            manual.contains(&format!("| `{alert}` |")),
            "{alert}: no row"
        );
    }
}

#[tokio::test]
#[ignore = "needs Prometheus"]
async fn prometheus_scrapes_a_sink_and_sees_its_outage() {
    let (dir, target, address) = (rules(), free_address(), free_address());
    let env = [POD, &[("METRICS_LISTEN", &target), ("SINKER", "retry")]].concat();
    let (_subject, mut stream) = Subject::start(&env).await;
    let config = json!({
        "global": {"scrape_interval": "1s", "evaluation_interval": "1s"},
        "rule_files": ["rules.yml"],
        "scrape_configs": [{"job_name": "sink", "static_configs": [{"targets": [target]}]}],
    });
    fs::write(dir.path().join("prometheus.yml"), config.to_string()).unwrap();
    let _prometheus = tokio::process::Command::new("prometheus")
        .args(["--config.file=prometheus.yml", "--storage.tsdb.path=data"])
        .args(["--log.level=warn", "--web.listen-address", &address])
        .current_dir(&dir)
        .kill_on_drop(true)
        .spawn()
        .unwrap();
    let shows = async |query: &str, value: &str| {
        let url = format!("http://{address}/api/v1/query");
        let url = reqwest::Url::parse_with_params(&url, [("query", query)]).unwrap();
        until(query, async || {
            let reply = get(url.to_string()).await.unwrap_or_default();
            let reply: Value = reply.parse().unwrap_or_default();
            reply["data"]["result"][0]["value"][1] == value
        })
        .await;
    };
    let batch = |value: &'static str| (0..20).map(move |n| request(value).id(n.to_string()));

    send(&mut stream, batch("ok")).await;
    shows(r#"udsink_messages_total{status="success"}"#, "20").await;
    shows("histogram_quantile(1, udsink_batch_size_bucket)", "25").await;
    shows("udsink_batch_duration_seconds_count", "1").await;
    shows("udsink_call_duration_seconds_count", "20").await;
    let manual = manual();
    let (_, query) = manual.split_once("```promql\n").unwrap();
    let (query, _) = query.split_once("```").unwrap();
    shows(&format!("count({query})"), "1").await;
    shows(r#"udsink_info{vertex="out",role="primary"}"#, "1").await;

    send(&mut stream, batch("fail the database is down")).await;
    let alert = r#"ALERTS{alertname="SinkDestinationDown",sink="orders"}"#;
    shows(alert, "1").await;
    send(&mut stream, batch("ok")).await;
    shows(&format!("absent({alert})"), "1").await;
}

#[tokio::test]
#[ignore = "needs promtool"]
async fn promtool_finds_no_fault_in_any_metric() {
    let address = free_address();
    let (_subject, mut stream) = Subject::start(&[("METRICS_LISTEN", &address)]).await;
    let record = |(name, kind)| request(format!("{kind} {name}")).id(name);
    send(&mut stream, rows().into_iter().map(record)).await;
    let page = tempfile::NamedTempFile::new().unwrap();
    fs::write(&page, get(format!("http://{address}/")).await.unwrap()).unwrap();
    let mut promtool = Command::new("promtool");
    let promtool = promtool.args(["check", "metrics"]);
    let status = promtool.stdin(page.reopen().unwrap()).status();
    assert!(status.unwrap().success());
}

/// otel-tui is the OpenTelemetry Collector with a screen for an exporter, and tmux reads that.
struct Collector {
    dir: TempDir,
    pid: Pid,
}

impl Collector {
    fn start(grpc: &str, http: &str) -> Self {
        let dir = tempfile::tempdir().unwrap();
        let command = format!(
            "tmux -S tmux.sock -f /dev/null new-session -dP -F #{{pane_pid}} -x 220 -y 80 \
             env AUTH_TOKEN=s3cret otel-tui --disable-internal-metrics --host 127.0.0.1 \
             --grpc {grpc} --http {http}"
        );
        let pid = Pid::from_raw(run(dir.path(), &command).trim().parse().unwrap());
        Self { dir, pid }
    }

    fn tmux(&self, command: &str) -> String {
        run(self.dir.path(), &format!("tmux -S tmux.sock {command}"))
    }

    async fn shows(&self, text: &str) {
        until(text, async || self.tmux("capture-pane -p").contains(text)).await;
    }
}

/// It would outlive tmux, which does end with it.
impl Drop for Collector {
    fn drop(&mut self) {
        let _ = kill(self.pid, Signal::SIGKILL);
    }
}

#[tokio::test]
#[ignore = "needs otel-tui and tmux"]
async fn the_opentelemetry_collector_takes_our_spans() {
    for protocol in ["grpc", "http/protobuf"] {
        let addresses = [free_address(), free_address()];
        let [grpc, http] = addresses.each_ref().map(|at| at.split_once(':').unwrap().1);
        let collector = Collector::start(grpc, http);
        let address = &addresses[usize::from(protocol != "grpc")];
        let is_up = async || tokio::net::TcpStream::connect(address).await.is_ok();
        until("the collector", is_up).await;
        let url = format!("http://{address}");
        let env = |token| {
            [
                ("OTEL_EXPORTER_OTLP_ENDPOINT", &*url),
                ("OTEL_EXPORTER_OTLP_PROTOCOL", protocol),
                ("OTEL_EXPORTER_OTLP_COMPRESSION", "gzip"),
                ("OTEL_EXPORTER_OTLP_HEADERS", token),
            ]
        };

        let log = trace_one(&env("authorization=Bearer%20wrong")).await;
        assert!(log.contains("spans were lost"), "{log}");
        let log = trace_one(&env("authorization=Bearer%20s3cret")).await;
        assert!(!log.contains("WARN"), "{log}");
        collector.shows(" message").await;
        collector.tmux("send-keys / message Enter");
        collector.shows("(/): message").await;
        collector.tmux("send-keys Enter");
        let parent = format!("parent span id: {ENGINE_SPAN}");
        collector.shows(&parent).await;
        collector.shows("udsink.status: success").await;
    }
}

#[tokio::test]
#[ignore = "needs openssl"]
async fn spans_travel_over_mutual_tls_and_only_to_a_trusted_collector() {
    let dir = tempfile::tempdir().unwrap();
    let new = "openssl req -x509 -nodes -newkey ec -pkeyopt ec_paramgen_curve:P-256";
    let leaf = "-addext basicConstraints=CA:FALSE -addext subjectAltName=IP:127.0.0.1";
    for files in [
        "-subj /CN=ca -out ca.pem -keyout ca.key",
        &format!("-subj /CN=leaf -out leaf.pem -keyout leaf.key -CA ca.pem -CAkey ca.key {leaf}"),
    ] {
        run(dir.path(), &format!("{new} {files}"));
    }
    let path = |name| dir.path().join(name).to_str().unwrap().to_owned();
    let [ca, leaf, key] = ["ca.pem", "leaf.pem", "leaf.key"].map(path);
    let certificate = |path| CertificateDer::from_pem_file(path).unwrap();
    let mut roots = RootCertStore::empty();
    roots.add(certificate(&ca)).unwrap();
    #[allow(deprecated, reason = "ring lacks only post-quantum key exchange")]
    let ring = Arc::new(ring::default_provider());
    let clients = WebPkiClientVerifier::builder_with_provider(roots.into(), ring.clone());
    let own_key = PrivateKeyDer::from_pem_file(&key).unwrap();
    let tls = ServerConfig::builder_with_provider(ring).with_safe_default_protocol_versions();
    let tls = (tls.unwrap()).with_client_cert_verifier(clients.build().unwrap());
    let mut tls = (tls.with_single_cert(vec![certificate(&leaf)], own_key)).unwrap();
    tls.alpn_protocols = vec![b"h2".into(), b"http/1.1".into()];
    let tls = Arc::new(tls);

    for protocol in ["grpc", "http/protobuf"] {
        for (authority, spans) in [(&*ca, 1), ("", 0)] {
            let receiver = Receiver::start(Some(tls.clone().into())).await;
            let log = trace_one(&[
                ("OTEL_EXPORTER_OTLP_ENDPOINT", &receiver.url),
                ("OTEL_EXPORTER_OTLP_PROTOCOL", protocol),
                ("OTEL_EXPORTER_OTLP_CERTIFICATE", authority),
                ("OTEL_EXPORTER_OTLP_CLIENT_CERTIFICATE", &leaf),
                ("OTEL_EXPORTER_OTLP_CLIENT_KEY", &key),
            ])
            .await;
            assert_eq!(receiver.named("message").len(), spans, "{log}");
            assert_eq!(log.contains("spans were lost"), spans == 0, "{log}");
        }
    }
}
