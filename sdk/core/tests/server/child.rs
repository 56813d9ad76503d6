//! A sink in a process of its own: this test binary, started again.

use std::fs::{self, File};
use std::path::Path;
use std::process::Stdio;
use std::sync::{Arc, Mutex};

use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use rustix::process::{Resource, Rlimit, setrlimit, umask};
use tempfile::{NamedTempFile, TempDir};
use tokio::process::Command;
use tokio::signal::unix::{SignalKind, signal};
use udsink::convert;
use udsink::{BoxError, BoxSinker, ByRole, Datum, Datums, Item, Outcome, Pod, Response};
use udsink::{NackOptions, Role, Server, Sinker};
use udsink_proto::ServerInfo;
use udsink_proto::engine::{Connection, Stream};

use crate::support::*;

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
#[ignore = "the child process of the other tests"]
async fn main() -> Result<(), BoxError> {
    let var = |name| std::env::var(name).unwrap_or_default();
    assert_ne!(var("UDSINK_SOCKET_DIR"), "", "only other tests start this");
    std::panic::set_hook(Box::new(|_| eprintln!("the program's own hook ran")));
    tracing_subscriber::fmt()
        .with_writer(std::io::stderr)
        .init();
    if let Ok(mask) = u16::from_str_radix(&var("UMASK"), 8) {
        umask(rustix::fs::Mode::from_raw_mode(mask.into()));
    }
    let sinker: BoxSinker = match &*var("SINKER") {
        "by-role" => by_role().build().await?,
        "nacking" => Box::new(nacking()),
        "panicking" => Box::new(panicking()),
        "never-closing" => {
            let sinker = udsink::from_fn(async |_| Ok(Default::default()));
            let server = Server::new(sinker.on_close(std::future::pending));
            return server.with_stop_deadline(Default::default()).start().await;
        }
        _ => Box::new(by_value()?),
    };
    Server::new(sinker).start().await?;
    if var("CLEAN_UP") == "hangs" {
        // The remedy that `Server` documents.
        let mut terminate = signal(SignalKind::terminate())?;
        let mut interrupt = signal(SignalKind::interrupt())?;
        tokio::spawn(async move {
            tokio::select! { _ = terminate.recv() => {}, _ = interrupt.recv() => {} }
            std::process::exit(1)
        });
        eprintln!("cleaning up");
        loop {
            std::thread::park();
        }
    }
    Ok(())
}

/// Does what each value says.
fn by_value() -> Result<impl Sinker + Send + Sync, BoxError> {
    static OPEN: Mutex<Vec<File>> = Mutex::new(Vec::new());
    Ok(bare(move |input| {
        respond(input, move |request| match &*request.value {
            b"fallback" => Response::fallback(request.id),
            b"on-success" => Response::on_success(request.id, None),
            b"serve" => Response::serve(request.id.clone(), request.value),
            b"pod" => Response::failure(request.id, format!("{:?}", Pod::from_env())),
            b"panic" => panic!("on purpose"),
            b"hunter2" => panic!("cannot parse {}", request.value.escape_ascii()),
            b"secret" => Response::ok(String::from_utf8(request.value).unwrap()),
            b"leak files" => {
                let (current, maximum) = (Some(64), Some(64));
                setrlimit(Resource::Nofile, Rlimit { current, maximum }).unwrap();
                let files = std::iter::from_fn(|| File::open("/dev/null").ok());
                OPEN.lock().unwrap().extend(files);
                Response::ok(request.id)
            }
            b"close files" => {
                OPEN.lock().unwrap().clear();
                Response::ok(request.id)
            }
            _ => Response::ok(request.id),
        })
    }))
}

fn nacking() -> impl Sinker + Send + Sync {
    let options = NackOptions {
        delay: Some(7),
        max_deliveries: Some(8),
        reason: Some("busy".into()),
    };
    let nack = Outcome::nack_with_map(Some(options), [("queue".into(), "slow".into())].into());
    udsink::from_fn(async move |datums: Datums| Ok(vec![nack; datums.len()].into()))
}

fn panicking() -> impl Sinker + Send + Sync {
    udsink::each(convert::utf8, async |item: Item<String>| {
        assert_eq!(item.value, "rare", "the usual panic");
        assert_ne!(item.value, "rare", "the rare panic");
        Ok(())
    })
    .no_retry()
}

/// The primary sink does what a value's first line says. The fallback sink fails every message, in
/// order to show the test its reason.
fn by_role() -> ByRole<'static> {
    fn decide(datum: &Datum) -> Outcome {
        let line = datum.value().split(|&byte| byte == b'\n').next().unwrap();
        let line = str::from_utf8(line).unwrap();
        let retry = datum.retry_count().unwrap();
        match line.split_once(' ').unwrap_or((line, "")) {
            ("divert", "") => Outcome::fallback(),
            ("divert", reason) => Outcome::fallback_because(reason),
            ("classify", reason) => Outcome::fallback_because(reason).with_kind("mapping"),
            ("fail", text) => Outcome::failure(format!("{text} at retry {retry}")),
            ("fail-then-divert", _) if retry == 0 => Outcome::failure("outdated"),
            ("fail-then-divert", "") => Outcome::fallback(),
            ("fail-then-divert", reason) => Outcome::fallback_because(reason),
            _ => Outcome::success(),
        }
    }
    ByRole::primary(async || {
        eprintln!("built the primary sinker");
        Ok(udsink::from_fn(async |datums: Datums| {
            Ok(datums.iter().map(decide).collect())
        }))
    })
    .fallback(async || {
        eprintln!("built the fallback sinker");
        Ok(bare(|input| {
            respond(input, |request| {
                let reason = request.fallback_reason().unwrap_or("none").to_owned();
                let shown = if request.headers.contains_key("show-kind") {
                    format!("{:?}: {reason}", request.fallback_kind())
                } else {
                    reason
                };
                Response::failure(request.id, shown)
            })
        }))
    })
}

pub(crate) fn socket_dir() -> Arc<TempDir> {
    Arc::new(tempfile::tempdir().unwrap())
}

pub(crate) struct Child {
    process: tokio::process::Child,
    role: Role,
    stderr: NamedTempFile,
    dir: Arc<TempDir>,
}

impl Child {
    pub(crate) fn spawn(dir: &Arc<TempDir>, role: Role, env: &[(&str, &str)]) -> Self {
        // It may be a killed process's, and `stream` waits for it.
        let _ = fs::remove_file(dir.path().join(role.server_info_name()));
        let stderr = NamedTempFile::new().unwrap();
        let process = Command::new(std::env::current_exe().unwrap())
            .args(["--exact", "child::main", "--ignored", "--nocapture"])
            .env("UDSINK_SOCKET_DIR", dir.path())
            .env("NUMAFLOW_UD_CONTAINER_TYPE", role.container_type())
            .envs(env.iter().copied())
            .stdout(Stdio::null())
            .stderr(stderr.reopen().unwrap())
            .kill_on_drop(true)
            .spawn()
            .unwrap();
        let dir = dir.clone();
        Self {
            process,
            role,
            stderr,
            dir,
        }
    }

    /// One in a directory of its own, and a stream to it.
    pub(crate) async fn start(role: Role, env: &[(&str, &str)]) -> (Self, Stream) {
        let child = Self::spawn(&socket_dir(), role, env);
        let stream = child.stream().await;
        (child, stream)
    }

    pub(crate) async fn stream(&self) -> Stream {
        let info = self.dir().join(self.role.server_info_name());
        until(|| info.exists()).await;
        let info = ServerInfo::parse(&fs::read(info).unwrap()).unwrap();
        info.check(self.role).unwrap();
        let connection = Connection::open(self.dir().join(self.role.socket_name())).await;
        connection.unwrap().stream().await.unwrap()
    }

    pub(crate) fn dir(&self) -> &Path {
        self.dir.path()
    }

    pub(crate) fn id(&self) -> u32 {
        self.process.id().unwrap()
    }

    pub(crate) fn stderr(&self) -> String {
        String::from_utf8_lossy(&fs::read(&self.stderr).unwrap()).into_owned()
    }

    pub(crate) fn signal(&self, signal: Signal) {
        kill(Pid::from_raw(self.id().cast_signed()), signal).unwrap();
    }

    pub(crate) async fn end(&mut self, signal: Signal) {
        self.signal(signal);
        self.process.wait().await.unwrap();
    }

    /// Whether it succeeded, and its stderr. It must have left no files.
    pub(crate) async fn wait(mut self) -> (bool, String) {
        let status = self.process.wait().await.unwrap();
        assert_eq!(self.dir().read_dir().unwrap().count(), 0);
        (status.success(), self.stderr())
    }
}
