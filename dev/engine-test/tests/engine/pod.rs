//! The engine and its sinks as plain processes, behind the HTTP source.

use std::io::{BufRead, BufReader, Write};
use std::net::TcpStream;
use std::path::Path;
use std::process::{Child, Command, ExitStatus};
use std::{env, fs, time::Duration};

use base64::{Engine, prelude::BASE64_STANDARD};
use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use serde_json::{Value, json};
use udsink_proto::{CONTAINER_TYPE_VAR, DEFAULT_SOCKET_DIR, Role, SOCKET_DIR_VAR};
use udsink_testkit::wait_for;

use crate::namespace::ENGINE_VAR;

pub(crate) const SUBJECT: &str = env!("CARGO_BIN_EXE_engine-subject");
const NAME: &str = "test";
const PORT: u16 = 8090;

/// A directory for the journal and the logs, which are shown if the test fails.
pub(crate) struct Pod(tempfile::TempDir);

impl Pod {
    pub(crate) fn new() -> Self {
        // A new pod has a new volume.
        let _ = fs::remove_dir_all(DEFAULT_SOCKET_DIR);
        fs::create_dir(DEFAULT_SOCKET_DIR).unwrap();
        Self(tempfile::tempdir().unwrap())
    }

    pub(crate) fn dir(&self) -> &Path {
        self.0.path()
    }

    pub(crate) fn scripted(&self, role: Role) -> Container {
        self.sink(role, Command::new(SUBJECT).arg(self.dir()))
    }

    /// Starts a sink, and waits until it serves, since the engine looks only once a second.
    pub(crate) fn sink(&self, role: Role, command: &mut Command) -> Container {
        let container = self.start(command.env(CONTAINER_TYPE_VAR, role.container_type()));
        let info = Path::new(DEFAULT_SOCKET_DIR).join(role.server_info_name());
        wait_for("the sink", || info.metadata().ok());
        container
    }

    /// Starts the engine, which waits for `batch_size` messages and has a sink in each of `roles`.
    pub(crate) fn engine(
        &self,
        roles: &[Role],
        batch_size: usize,
        retry_strategy: Value,
    ) -> Container {
        let udsink = json!({"container": {"image": "local"}});
        let mut sink = json!({"udsink": udsink, "retryStrategy": retry_strategy});
        for (role, field) in [(Role::Fallback, "fallback"), (Role::OnSuccess, "onSuccess")] {
            if roles.contains(&role) {
                sink[field] = json!({"udsink": udsink});
            }
        }
        // The source ends a read after 5 ms, whatever `readTimeout` says, so each message of a batch
        // may come in a read of its own. Only with that many reads in flight does the batch fill.
        let concurrency = batch_size * batch_size;
        let timeout = if batch_size == 1 { "100ms" } else { "600s" };
        let object = json!({
            "metadata": {"name": NAME, "namespace": "default"},
            "spec": {
                "source": {"http": {"ports": {"http": PORT}}},
                "limits": {
                    "readBatchSize": batch_size,
                    "readTimeout": timeout,
                    "concurrency": concurrency,
                },
                "sink": sink,
            },
        });
        let mut command = Command::new(env::var_os(ENGINE_VAR).unwrap());
        command.arg("processor");
        command.env("NUMAFLOW_READ_AHEAD", (batch_size > 1).to_string());
        command.env(
            "NUMAFLOW_MONO_VERTEX_OBJECT",
            BASE64_STANDARD.encode(object.to_string()),
        );
        let mut engine = self.start(&mut command);
        wait_for("the HTTP source", || {
            assert_eq!(engine.0.try_wait().unwrap(), None, "the engine exited");
            TcpStream::connect(("127.0.0.1", PORT)).ok()
        });
        engine
    }

    /// Sends messages that fill one batch, in this order.
    pub(crate) fn post_batch(&self, messages: &[(&str, &str)]) -> Vec<Reply> {
        let ((name, value), earlier) = messages.split_last().unwrap();
        // Requests on different connections overtake each other. So each goes twice: the source
        // refuses an id that it holds, which shows that the other copy is queued.
        let queue = |(name, value): &(&str, &str)| {
            let mut copies = Vec::from([(); 2].map(|()| self.post(name, value.as_bytes())));
            let refused = wait_for("a refusal", || copies.iter().position(Reply::has_come));
            assert_eq!(copies.remove(refused).status(), Some(409));
            copies.remove(0)
        };
        let mut replies: Vec<_> = earlier.iter().map(queue).collect();
        replies.push(self.post(name, value.as_bytes()));
        replies
    }

    /// Sends a message, with `name` as its id, a header and a key.
    pub(crate) fn post(&self, name: &str, value: &[u8]) -> Reply {
        let mut socket = TcpStream::connect(("127.0.0.1", PORT)).unwrap();
        socket
            .set_read_timeout(Some(Duration::from_secs(120)))
            .unwrap();
        let head = format!(
            "POST /vertices/{NAME} HTTP/1.1\r\nhost: localhost\r\nname: {name}\r\n\
             x-numaflow-id: {name}\r\nx-numaflow-keys: eu,{name}\r\ncontent-length: {}\r\n\r\n",
            value.len()
        );
        socket
            .write_all(&[head.as_bytes(), value].concat())
            .unwrap();
        Reply(socket)
    }

    fn start(&self, command: &mut Command) -> Container {
        let log = fs::File::options()
            .append(true)
            .create(true)
            .open(self.dir().join("log"));
        let log = log.unwrap();
        command.stdout(log.try_clone().unwrap()).stderr(log);
        command.env_remove(SOCKET_DIR_VAR).envs([
            ("NUMAFLOW_MONO_VERTEX_NAME", NAME),
            ("NUMAFLOW_NAMESPACE", "default"),
            ("NUMAFLOW_POD", "test-mv-0"),
            ("NUMAFLOW_REPLICA", "0"),
        ]);
        Container(command.spawn().unwrap())
    }
}

impl Drop for Pod {
    fn drop(&mut self) {
        if std::thread::panicking() {
            let log = fs::read(self.dir().join("log")).unwrap_or_default();
            println!(
                "{}",
                String::from_utf8_lossy(&log[log.len().saturating_sub(4000)..])
            );
        }
    }
}

/// A process of the pod. Dropping it kills it.
pub(crate) struct Container(Child);

impl Container {
    pub(crate) fn terminate(&self) {
        kill(
            Pid::from_raw(self.0.id().try_into().unwrap()),
            Signal::SIGTERM,
        )
        .unwrap();
    }

    pub(crate) fn exit_status(&mut self) -> ExitStatus {
        wait_for("a process to exit", || self.0.try_wait().unwrap())
    }
}

impl Drop for Container {
    fn drop(&mut self) {
        let _ = self.0.kill();
        let _ = self.0.wait();
    }
}

/// The HTTP source answers a request once the engine has settled its message.
pub(crate) struct Reply(TcpStream);

impl Reply {
    pub(crate) fn is_acknowledged(&self) -> bool {
        self.status() == Some(200)
    }

    /// `None` if the engine has gone without a reply.
    fn status(&self) -> Option<u16> {
        let mut line = String::new();
        BufReader::new(&self.0).read_line(&mut line).ok()?;
        line.split(' ').nth(1)?.parse().ok()
    }

    fn has_come(&self) -> bool {
        self.0.set_nonblocking(true).unwrap();
        let has_come = self.0.peek(&mut [0]).is_ok();
        self.0.set_nonblocking(false).unwrap();
        has_come
    }
}
