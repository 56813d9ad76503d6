use std::fs::{self, File};
use std::net::TcpListener;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Output};

use tempfile::{TempDir, tempdir};
use udsink_testkit::wait_for;

use crate::sink::{Env, isolate};

const IDENTITIES: &str = r#"{"identities":[{
    "name":"sink","credentials":[{"accessKey":"key","secretKey":"secret"}],"actions":["Admin"]
}]}"#;

/// With an endpoint and keys, the client looks for nothing elsewhere.
pub fn destination(port: u16) -> Env {
    vec![
        ("OBJECT_URL", "s3://events/web/clicks/".into()),
        ("AWS_ENDPOINT_URL", format!("http://127.0.0.1:{port}")),
        ("AWS_METADATA_ENDPOINT", format!("http://127.0.0.1:{port}")),
        ("AWS_ACCESS_KEY_ID", "key".into()),
        ("AWS_SECRET_ACCESS_KEY", "secret".into()),
    ]
}

/// SeaweedFS, with the bucket `events`.
pub struct Server {
    dir: TempDir,
    /// Of the S3 server, the master, the volume server and the filer.
    ports: [u16; 4],
    process: Option<Child>,
}

impl Server {
    pub fn new() -> Self {
        let dir = tempdir().unwrap();
        fs::write(dir.path().join("s3.json"), IDENTITIES).unwrap();
        let ports = [(); 4].map(|()| free_port());
        let mut server = Self {
            dir,
            ports,
            process: None,
        };
        server.start();
        server
    }

    pub fn port(&self) -> u16 {
        self.ports[0]
    }

    pub fn start(&mut self) {
        let mut weed = Command::new("weed");
        isolate(&mut weed).args(["server", "-s3", "-s3.config=s3.json", "-dir=."]);
        weed.args([
            "-ip=127.0.0.1",
            "-master.peers=none",
            "-master.telemetry=false",
        ]);
        weed.args([
            "-master.volumeSizeLimitMB=256",
            "-volume.max=50",
            "-volume.minFreeSpace=0",
        ]);
        weed.arg("-s3.port.iceberg=0");
        for (part, port) in ["s3", "master", "volume", "filer"].iter().zip(self.ports) {
            weed.arg(format!("-{part}.port={port}"));
        }
        let log = File::create(self.dir.path().join("log")).unwrap();
        weed.current_dir(&self.dir)
            .stdout(log.try_clone().unwrap())
            .stderr(log);
        self.process = Some(weed.spawn().expect("weed"));
        wait_for("SeaweedFS", || {
            std::thread::sleep(std::time::Duration::from_millis(100));
            let script = format!("{0} -X PUT; {0}/ready -X PUT -d yes", self.curl());
            shell(&script, self.dir.path())
                .status
                .success()
                .then_some(())
        });
    }

    /// Turns on Object Lock, with a default retention.
    pub fn lock_objects(&self) {
        let versioning =
            "<VersioningConfiguration><Status>Enabled</Status></VersioningConfiguration>";
        let lock = "<ObjectLockConfiguration><ObjectLockEnabled>Enabled</ObjectLockEnabled><Rule>\
            <DefaultRetention><Mode>COMPLIANCE</Mode><Days>1</Days></DefaultRetention>\
            </Rule></ObjectLockConfiguration>";
        for (setting, xml) in [("versioning", versioning), ("object-lock", lock)] {
            let put = format!(
                "{}?{setting}= -X PUT -H content-type:text/xml -d '{xml}'",
                self.curl()
            );
            let output = shell(&put, self.dir.path());
            assert!(output.status.success(), "{output:?}");
        }
    }

    pub fn stop(&mut self) {
        if let Some(mut process) = self.process.take() {
            process.kill().unwrap();
            process.wait().unwrap();
        }
    }

    /// A shell command that makes a signed request, once the rest of its URL is appended.
    fn curl(&self) -> String {
        format!(
            "curl -sSf -m 60 -u key:secret --aws-sigv4 aws:amz:us-east-1:s3 \
            -H x-amz-content-sha256:UNSIGNED-PAYLOAD http://127.0.0.1:{}/events",
            self.port()
        )
    }

    /// A script that copies the objects under the sink's prefix to the current directory. DuckDB
    /// would have to download an extension to read them in place.
    pub fn download_script(&self) -> String {
        let curl = self.curl();
        format!(
            "set -e; listing=$({curl})
            for name in $(echo \"$listing\" | grep -o '<Key>web/clicks/[^<]*' | cut -d/ -f3-); do
                {curl}/web/clicks/$(echo $name | sed s/=/%3D/) --create-dirs -o $name
            done"
        )
    }

    pub fn download(&self) -> PathBuf {
        let copy = tempfile::tempdir_in(&self.dir).unwrap().keep();
        let output = shell(&self.download_script(), &copy);
        assert!(output.status.success(), "{output:?}");
        copy
    }
}

fn shell(script: &str, directory: &Path) -> Output {
    let mut shell = Command::new("sh");
    isolate(&mut shell).args(["-c", script]);
    shell.current_dir(directory).output().unwrap()
}

impl Drop for Server {
    fn drop(&mut self) {
        self.stop();
    }
}

/// SeaweedFS also takes the port 10,000 above each. Both are below those that the kernel hands out.
fn free_port() -> u16 {
    use std::sync::atomic::{AtomicU32, Ordering};
    static NEXT: AtomicU32 = AtomicU32::new(0);
    let next = || (std::process::id() * 100 + NEXT.fetch_add(1, Ordering::Relaxed)) % 10_000;
    let is_free = |port| TcpListener::bind(("127.0.0.1", port)).is_ok();
    std::iter::repeat_with(|| 10_000 + next() as u16)
        .find(|&port| is_free(port) && is_free(port + 10_000))
        .unwrap()
}
