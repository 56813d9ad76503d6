use std::fs;
use std::net::TcpListener;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::time::Duration;

use serde_json::Value;
use tempfile::TempDir;

/// One real OpenSearch node on loopback, with a heap of 512 MB. It is killed when dropped.
///
/// `OPENSEARCH_PREFIX` names a conda environment that has `opensearch`, and `curl` must be on the path.
#[derive(Debug)]
pub struct SearchNode {
    /// Its HTTP port, which a restart keeps.
    pub port: u16,
    dir: TempDir,
    process: Child,
}

impl SearchNode {
    /// Options for a node that starts sooner and needs less CPU, but is slower once it is warm.
    pub const QUICK: &[&str] = &["-XX:TieredStopAtLevel=1"];

    /// Starts a node with no indexes. An option is a JVM flag, or a setting as `-Ename=value`.
    pub fn start(options: &[&str]) -> Self {
        let dir = tempfile::tempdir().expect("a temporary directory");
        // Below the range that the kernel hands out, so that nothing takes it during a restart.
        let first = 10_000 + (std::process::id() % 9000) as u16;
        let is_free = |&port: &u16| TcpListener::bind(("127.0.0.1", port)).is_ok();
        let port = (first..20_000).find(is_free).expect("a free port");
        let process = spawn(dir.path(), port, options);
        let mut node = Self { port, dir, process };
        node.wait_until_ready();
        node
    }

    /// Kills the node as a crash would, and starts it again on the same data.
    pub fn restart(&mut self, options: &[&str]) {
        self.kill();
        self.process = spawn(self.dir.path(), self.port, options);
        self.wait_until_ready();
    }

    /// Its URL, followed by `path`.
    pub fn url(&self, path: &str) -> String {
        format!("http://127.0.0.1:{}{path}", self.port)
    }

    /// Makes a request that must succeed, and gives the reply.
    #[track_caller]
    pub fn request(&self, method: &str, path: &str, body: impl Into<Option<Value>>) -> Value {
        let reply = self.try_request(method, path, body.into());
        let reply = reply.unwrap_or_else(|error| panic!("{method} {path}: {error}"));
        reply.parse().expect("JSON")
    }

    /// How many documents an index has, after a refresh. One that does not exist has none.
    #[track_caller]
    pub fn count(&self, index: &str) -> usize {
        let path = |api| format!("/{index}/{api}?ignore_unavailable=true");
        self.request("POST", &path("_refresh"), None);
        let count = self.request("GET", &path("_count"), None)["count"].as_u64();
        count.expect("a count") as usize
    }

    /// The text of a successful reply, or else what went wrong.
    pub fn try_request(
        &self,
        method: &str,
        path: &str,
        body: Option<Value>,
    ) -> Result<String, String> {
        let mut curl = Command::new("curl");
        curl.args(["-sS", "--fail-with-body", "--noproxy", "*", "-m", "120"]);
        curl.args(["-X", method, &self.url(path)]);
        if let Some(body) = body {
            curl.args(["-H", "Content-Type: application/json"]);
            curl.args(["-d", &body.to_string()]);
        }
        let output = curl.output().expect("curl is on the path");
        let text = String::from_utf8_lossy(&[output.stdout, output.stderr].concat()).into_owned();
        if output.status.success() {
            Ok(text)
        } else {
            Err(text)
        }
    }

    fn wait_until_ready(&mut self) {
        crate::wait_for("OpenSearch", || {
            if let Ok(Some(status)) = self.process.try_wait() {
                let log = fs::read_to_string(self.dir.path().join("output")).unwrap_or_default();
                panic!("{log}\nOpenSearch ended with {status}");
            }
            std::thread::sleep(Duration::from_millis(200));
            let health = "/_cluster/health?wait_for_status=yellow";
            self.try_request("GET", health, None).ok()
        });
    }

    fn kill(&mut self) {
        // Both fail only if it has ended already.
        let _ = self.process.kill();
        let _ = self.process.wait();
    }
}

impl Drop for SearchNode {
    fn drop(&mut self) {
        self.kill();
    }
}

fn spawn(dir: &Path, port: u16, options: &[&str]) -> Child {
    let prefix = std::env::var_os("OPENSEARCH_PREFIX").map(PathBuf::from);
    let prefix = prefix.expect("OPENSEARCH_PREFIX is set: see .ci/steps/servers/opensearch.sh");
    let home = prefix.join("libexec/opensearch");
    let config = dir.join("config");
    // The package lacks the first two, and the server does not start without them.
    for folder in [&home.join("plugins"), &home.join("extensions"), &config] {
        fs::create_dir_all(folder).expect("a folder");
    }
    let log_settings = "log4j2.properties";
    let from = home.join("config").join(log_settings);
    fs::copy(from, config.join(log_settings)).expect("the log's settings");

    let (settings, flags): (Vec<&str>, _) = options.iter().partition(|o| o.starts_with("-E"));
    let flags = flags.join("\n");
    let path = dir.display();
    let flags = format!(
        "-Xms512m\n-Xmx512m\n-XX:+UseG1GC\n-Djava.io.tmpdir={path}\n\
         21-:-javaagent:agent/opensearch-agent.jar\n{flags}\n"
    );
    fs::write(config.join("jvm.options"), flags).expect("the JVM's flags");
    let yaml = format!(
        "discovery.type: single-node\nnetwork.host: 127.0.0.1\nhttp.port: {port}\n\
         transport.port: 0\npath.data: {path}/data\npath.logs: {path}/logs\n\
         cluster.routing.allocation.disk.threshold_enabled: false\n"
    );
    fs::write(config.join("opensearch.yml"), yaml).expect("the settings");

    let mut command = Command::new("setpriv");
    // OpenSearch refuses to run as root.
    if fs::metadata("/proc/self").is_ok_and(|process| process.uid() == 0) {
        let chown = Command::new("chown")
            .args(["-R", "65534"])
            .arg(dir)
            .status();
        assert!(chown.is_ok_and(|status| status.success()));
        command.args(["--reuid=65534", "--regid=65534", "--clear-groups"]);
    }
    let output = fs::File::create(dir.join("output")).expect("a file for the output");
    command
        .arg("--pdeathsig=KILL")
        .arg(home.join("bin/opensearch"))
        .args(settings)
        .env("OPENSEARCH_JAVA_HOME", prefix.join("lib/jvm"))
        .env("OPENSEARCH_PATH_CONF", config)
        .env("OPENSEARCH_TMPDIR", dir)
        .current_dir(dir)
        .stdin(Stdio::null())
        .stderr(output.try_clone().expect("a second handle"))
        .stdout(output)
        .spawn()
        .expect("setpriv is on the path")
}
