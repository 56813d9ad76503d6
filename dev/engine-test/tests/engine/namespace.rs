//! Gives a test what a pod has to itself: its ports, `/var/run` and `/var/numaflow`.
//!
//! The engine's paths and ports are fixed, so it must never run on the host's.

use std::{env, process::Command, thread};

pub(crate) const ENGINE_VAR: &str = "NUMAFLOW_ENGINE";
const INSIDE_VAR: &str = "UDSINK_ENGINE_TEST_INSIDE";

/// A tmpfs on `/var` first, so that the mount points need not be made on the host.
const SETUP: &str = r#"set -e
mount -t tmpfs tmpfs /var
mkdir /var/run /var/numaflow
mount -t tmpfs tmpfs /var/run
mount -t tmpfs tmpfs /var/numaflow
ip link set lo up
exec "$@""#;

/// Runs the calling test again in new namespaces, where it runs `body`.
pub(crate) fn isolated(body: fn()) {
    if env::var_os(INSIDE_VAR).is_some() {
        return body();
    }
    let thread = thread::current();
    let test = thread.name().expect("a test's thread has its name");
    let has_engine = env::var_os(ENGINE_VAR).is_some_and(|path| !path.is_empty());
    assert!(
        has_engine,
        "set {ENGINE_VAR} to the path of Numaflow's engine"
    );
    // With process ids of its own too, everything that the test started ends with it.
    let output = Command::new("unshare")
        .args("--map-root-user --mount --net --pid --kill-child".split(' '))
        .args(["sh", "-c", SETUP, "sh"])
        .arg(env::current_exe().unwrap())
        .args(["--ignored", "--exact", test])
        .env(INSIDE_VAR, "1")
        .output()
        .expect("these tests need `unshare`, from util-linux");
    let [out, err] = [&output.stdout, &output.stderr].map(|text| String::from_utf8_lossy(text));
    assert!(out.contains("test result: ok. 1 passed"), "{out}\n{err}");
}
