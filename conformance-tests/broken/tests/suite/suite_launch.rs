//! Starting and stopping sinks.

use std::os::unix::process::ExitStatusExt;
use std::{fs, path::Path, process::Command, time::Duration};

use udsink_conformance::Role;
use udsink_conformance::launch::{Error, Launch, Subject};
use udsink_testkit::wait_for;

use crate::support::{SINK, sink};

const GRACE: Duration = Duration::from_secs(60);

fn shell(script: &str, argument: &Path) -> Subject {
    Subject::command([
        "sh".as_ref(),
        "-c".as_ref(),
        script.as_ref(),
        SINK.as_ref(),
        argument,
    ])
}

fn is_alive(pid: &str) -> bool {
    let state = Command::new("ps").args(["-o", "stat=", "-p", pid]).output();
    matches!(state.unwrap().stdout.trim_ascii(), [first, ..] if *first != b'Z')
}

#[tokio::test]
async fn a_sink_serves_in_each_role_and_its_directory_goes_with_it() {
    for &role in Role::ALL {
        let mut process = Launch::new(sink("")).role(role).start().await.unwrap();
        let connection = process.up().await.unwrap();
        assert!(connection.is_ready().await.unwrap());
        let socket = process.endpoint().socket();
        assert!(socket.ends_with(role.socket_name()) && socket.exists());
        assert!(process.stop(GRACE).await.unwrap().success());
        drop(process);
        assert!(!socket.parent().unwrap().exists());
    }
}

#[tokio::test]
async fn a_sink_gets_its_pod_s_variables_and_its_own() {
    let script = r#"echo "$NUMAFLOW_UD_CONTAINER_TYPE $NUMAFLOW_REPLICA $OWN" >&2; exit 3"#;
    let subject = Subject::command(["sh", "-c", script]).env("OWN", "a b");
    let mut process = Launch::new(subject)
        .role(Role::Fallback)
        .start()
        .await
        .unwrap();
    let Err(Error::Exited { status, stderr }) = process.up().await else {
        panic!("it came up");
    };
    assert_eq!((status.code(), &*stderr), (Some(3), "fb-udsink 0 a b"));
}

#[tokio::test]
async fn a_sink_that_ignores_sigterm_is_killed() {
    let mut process = Launch::new(sink("stop/idle")).start().await.unwrap();
    process.up().await.unwrap();
    let status = process.stop(Duration::from_millis(50)).await.unwrap();
    assert_eq!(status.signal(), Some(9));
}

#[tokio::test]
async fn a_child_whose_stderr_goes_elsewhere_gets_its_grace() {
    let dir = tempfile::tempdir().unwrap();
    let file = dir.path().join("drained");
    let script = r#"(trap 'sleep 1; touch "$1"; exit' TERM; "$0" & wait) 2>/dev/null; :"#;
    let mut process = Launch::new(shell(script, &file)).start().await.unwrap();
    process.up().await.unwrap();
    process.stop(GRACE).await.unwrap();
    assert!(file.exists());
}

#[tokio::test]
async fn dropping_a_process_kills_its_children() {
    let dir = tempfile::tempdir().unwrap();
    let file = dir.path().join("pid");
    let subject = shell(r#"sleep 1000 & echo $! >"$1"; "$0"; :"#, &file);
    let mut process = Launch::new(subject).start().await.unwrap();
    process.up().await.unwrap();
    let sink = process.endpoint().pid().await.unwrap().to_string();
    let sleeper = fs::read_to_string(file).unwrap();
    assert!(is_alive(&sink) && is_alive(sleeper.trim()));
    drop(process);
    wait_for("both to go", || {
        (!is_alive(&sink) && !is_alive(sleeper.trim())).then_some(())
    });
}

#[tokio::test]
async fn a_live_socket_is_refused_and_a_stale_one_cleared() {
    let dir = tempfile::tempdir().unwrap();
    // This sink cannot start over a stale socket by itself.
    let launch = Launch::new(sink("start/after-kill")).socket_dir(dir.path());
    let mut first = launch.start().await.unwrap();
    first.up().await.unwrap();
    assert!(matches!(launch.start().await, Err(Error::InUse(_))));
    first.kill().await.unwrap();
    assert!(first.endpoint().socket().exists());
    launch.start().await.unwrap().up().await.unwrap();
}

#[tokio::test]
async fn a_sink_that_the_engine_would_refuse_is_not_up() {
    let mut process = Launch::new(sink("info/sdk-version")).start().await.unwrap();
    let error = process.up().await.unwrap_err().to_string();
    assert!(error.contains("use 0.2.0 or later"), "{error}");
}

#[tokio::test]
async fn a_flood_on_stderr_is_cut_to_its_end() {
    let subject = Subject::command(["sh", "-c", "seq 200000 >&2"]);
    let mut process = Launch::new(subject).start().await.unwrap();
    process.wait().await.unwrap();
    let tail = process.stderr_tail();
    assert!(
        tail.starts_with("199986\n") && tail.ends_with("200000"),
        "{tail}"
    );
}
