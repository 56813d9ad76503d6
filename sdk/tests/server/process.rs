//! What needs a process of its own: the environment, signals, hooks and memory.

use std::process::Stdio;

use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use tempfile::TempDir;
use tokio::process::{Child, Command};
use udsink::convert::{self, Convert, Converters};
use udsink::{BoxError, Pod, Response, Role, Server};
use udsink_proto::ServerInfo;
use udsink_proto::engine::{Connection, Stream};
use udsink_proto::sink::v1::Status::{Failure, Fallback, OnSuccess, Serve, Success};

use crate::support::*;

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
#[ignore = "the child process of this module's tests"]
async fn subject() -> Result<(), BoxError> {
    assert!(
        std::env::var_os("UDSINK_SOCKET_DIR").is_some(),
        "only the other tests start this"
    );
    std::panic::set_hook(Box::new(|_| eprintln!("the program's own hook ran")));
    tracing_subscriber::fmt()
        .with_writer(std::io::stderr)
        .init();
    let converters = Converters::new().with("shout", convert::utf8.map(|text| text.to_uppercase()));
    let convert = std::sync::Arc::new(converters.configured::<String>("CONVERTER", "utf8")?);
    let sinker = bare(move |input| {
        respond(input, move |request| match &*request.value {
            b"fallback" => Response::fallback(request.id),
            b"on-success" => Response::on_success(request.id, None),
            b"serve" => {
                Response::serve(request.id.clone(), convert(&request.into()).unwrap().into())
            }
            b"pod" => Response::failure(request.id, format!("{:?}", Pod::from_env())),
            b"panic" => panic!("on purpose"),
            b"secret" => Response::ok(String::from_utf8(request.value).unwrap()),
            _ => Response::ok(request.id),
        })
    });
    Server::new(sinker).start().await
}

struct Subject {
    dir: TempDir,
    child: Child,
}

impl Subject {
    fn spawn(dir: TempDir, env: &[(&str, &str)]) -> Self {
        let child = Command::new(std::env::current_exe().unwrap())
            .args(["--exact", "process::subject", "--ignored", "--nocapture"])
            .env("UDSINK_SOCKET_DIR", dir.path())
            .envs(env.iter().copied())
            .stdout(Stdio::null())
            .stderr(Stdio::piped())
            .kill_on_drop(true)
            .spawn()
            .unwrap();
        Self { dir, child }
    }

    async fn start(role: Role, env: &[(&str, &str)]) -> (Self, Stream) {
        let env = [
            env,
            &[("NUMAFLOW_UD_CONTAINER_TYPE", role.container_type())],
        ]
        .concat();
        let subject = Self::spawn(tempfile::tempdir().unwrap(), &env);
        let info = subject.dir.path().join(role.server_info_name());
        until(|| info.exists()).await;
        ServerInfo::parse(&std::fs::read(info).unwrap())
            .unwrap()
            .check(role)
            .unwrap();
        let connection = Connection::open(subject.dir.path().join(role.socket_name())).await;
        (subject, connection.unwrap().stream().await.unwrap())
    }

    fn signal(&self, signal: Signal) {
        kill(
            Pid::from_raw(self.child.id().unwrap().cast_signed()),
            signal,
        )
        .unwrap();
    }

    /// Whether it succeeded, and its stderr. It must have left no files.
    async fn wait(self) -> (bool, String) {
        let output = self.child.wait_with_output().await.unwrap();
        assert_eq!(self.dir.path().read_dir().unwrap().count(), 0);
        (
            output.status.success(),
            String::from_utf8(output.stderr).unwrap(),
        )
    }
}

#[tokio::test]
async fn the_role_picks_the_paths_and_the_legal_statuses() {
    for &role in Role::ALL {
        let (_subject, mut stream) = Subject::start(role, &[]).await;
        let requests = ["fallback", "serve", "on-success"].map(|value| request(value, value));
        let results = stream.exchange(requests.into()).await.unwrap();
        if role == Role::Primary {
            assert_eq!(statuses(&results), [Fallback, Serve, OnSuccess]);
        } else {
            assert_eq!(statuses(&results), [Failure, Failure, Success]);
            assert!(
                results[0]
                    .err_msg
                    .contains(&format!("this is the {role} sink"))
            );
        }
    }
}

#[tokio::test]
async fn a_signal_stops_it_cleanly() {
    for signal in [Signal::SIGTERM, Signal::SIGINT] {
        let (subject, _idle) = Subject::start(Role::Primary, &[]).await;
        subject.signal(signal);
        assert!(subject.wait().await.0);
    }
}

#[tokio::test]
async fn a_panic_reaches_stderr_and_the_programs_own_hook() {
    let (subject, mut stream) = Subject::start(Role::Fallback, &[]).await;
    let error = stream
        .exchange(vec![request(0, "fine"), request(1, "panic")])
        .await
        .unwrap_err();
    let report = "UDF_EXECUTION_ERROR(fb-udsink): on purpose";
    assert!(error.to_string().contains(report), "{error}");
    drop(stream);
    let (succeeded, stderr) = subject.wait().await;
    assert!(
        !succeeded && stderr.contains(report) && stderr.contains("own hook ran"),
        "{stderr}"
    );
}

#[tokio::test]
async fn logs_of_mistakes_are_rate_limited_and_hold_no_payload() {
    let (subject, mut stream) = Subject::start(Role::Primary, &[]).await;
    for _ in 0..200 {
        stream.exchange(vec![request(0, "secret")]).await.unwrap();
    }
    subject.signal(Signal::SIGTERM);
    let (_, stderr) = subject.wait().await;
    assert!(
        (10..100).contains(&stderr.matches("1 had unknown ids").count()),
        "{stderr}"
    );
    assert!(!stderr.contains("secret"));
}

#[tokio::test]
async fn the_pods_variables_are_typed() {
    let env = [
        ("NUMAFLOW_REPLICA", "3"),
        ("NUMAFLOW_MONO_VERTEX_NAME", "orders"),
        ("NUMAFLOW_MEMORY_LIMIT", "1048576"),
        ("NUMAFLOW_CPU_LIMIT", "many"),
    ];
    let (_subject, mut stream) = Subject::start(Role::OnSuccess, &env).await;
    let pod = stream
        .exchange(vec![request(0, "pod")])
        .await
        .unwrap()
        .remove(0)
        .err_msg;
    for field in [
        "role: OnSuccess",
        "replica: Some(3)",
        r#"vertex: Some("orders")"#,
        "memory_limit: Some(1048576)",
        "cpu_limit: None",
    ] {
        assert!(pod.contains(field), "{pod}");
    }
}

#[tokio::test]
async fn an_operator_overrides_the_converter_by_name() {
    for (name, served) in [("", "serve"), ("shout", "SERVE")] {
        let (_subject, mut stream) = Subject::start(Role::Primary, &[("CONVERTER", name)]).await;
        let results = stream.exchange(vec![request(0, "serve")]).await.unwrap();
        assert_eq!(results[0].serve_response(), served.as_bytes());
    }
    let subject = Subject::spawn(tempfile::tempdir().unwrap(), &[("CONVERTER", "xml")]);
    let (succeeded, stderr) = subject.wait().await;
    assert!(
        !succeeded && stderr.contains(r#"CONVERTER: there is no converter "xml"; choose"#),
        "{stderr}"
    );
}

#[cfg(target_os = "linux")]
#[tokio::test]
async fn memory_is_flat_over_a_long_run() {
    let (subject, mut stream) = Subject::start(Role::Primary, &[]).await;
    let mut peak_kib_after = async |batches| {
        for _ in 0..batches {
            stream
                .exchange((0..50).map(|id| request(id, [0; 8192])).collect())
                .await
                .unwrap();
        }
        let status =
            std::fs::read_to_string(format!("/proc/{}/status", subject.child.id().unwrap()))
                .unwrap();
        let peak = status
            .lines()
            .find_map(|line| line.strip_prefix("VmHWM:"))
            .unwrap();
        peak.trim_end_matches("kB").trim().parse::<u64>().unwrap()
    };
    // The second leg sends 400 MB.
    let (early, late) = (peak_kib_after(100).await, peak_kib_after(1000).await);
    assert!(late < early + 8 * 1024, "{early} KiB grew to {late} KiB");
}
