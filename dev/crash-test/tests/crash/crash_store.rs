use std::ffi::OsString;
use std::fs;
use std::io::{BufRead, BufReader};
use std::ops::Range;
use std::os::unix::process::ExitStatusExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, ExitStatus};

use udsink_conformance::launch::{Launch, Process, Signal, Subject};
use udsink_crash_test::{Sink, message, names};
use udsink_proto::engine::Stream;
use udsink_proto::sink::v1::Status;
use udsink_testkit::wait_for;

/// A sink whose window closes at `count` messages.
fn command(sink: Sink, dir: &Path, count: u64) -> Vec<OsString> {
    let mut command = sink.command(crate::SUBJECT.as_ref(), dir);
    command.push(format!("--count={count}").into());
    command
}

/// Starts `command`, under the program `wrapper` if there is one.
async fn start(wrapper: &[&str], command: &[OsString]) -> (Process, Stream) {
    let words = wrapper.iter().map(OsString::from).chain(command.to_vec());
    let mut process = Launch::new(Subject::command(words)).start().await.unwrap();
    let stream = process.up().await.unwrap().stream().await.unwrap();
    (process, stream)
}

/// Sends a batch, and returns the error if it failed.
async fn send(stream: &mut Stream, numbers: Range<u64>) -> Result<(), String> {
    let batch = numbers.map(|number| message::request(number, 0));
    let results = stream.exchange(batch.collect()).await.unwrap();
    assert!(
        results
            .iter()
            .all(|result| result.status == results[0].status)
    );
    match results[0].status() {
        Status::Success => Ok(()),
        _ => Err(results[0].err_msg.clone()),
    }
}

fn flush(command: &[OsString]) -> std::process::Output {
    let mut flush = Command::new(&command[0]);
    flush.args(&command[1..]).arg("--flush").output().unwrap()
}

fn delivered(dir: &Path) -> Option<PathBuf> {
    let files = fs::read_dir(dir.join(names::WINDOWS)).unwrap();
    let mut paths = files.map(|file| file.unwrap().path());
    paths.find(|path| {
        path.extension()
            .is_some_and(|extension| extension == "done")
    })
}

/// Asserts that the one window had exactly the first `messages`, in order.
fn assert_delivered(dir: &Path, messages: u64) {
    let lines = BufReader::new(fs::File::open(delivered(dir).unwrap()).unwrap()).lines();
    assert!(
        lines
            .map(Result::unwrap)
            .eq((0..messages).map(message::value))
    );
}

/// Starts `command` under `wrapper`, and returns once it waits for the store's lock.
fn start_waiting(wrapper: &[&str], command: &[OsString], dir: &Path) -> Child {
    let log = dir.join("waiting.log");
    let mut words = wrapper.iter().map(OsString::from).chain(command.to_vec());
    let mut second = Command::new(words.next().unwrap());
    second.args(words).args(["--flush", "--log"]);
    let second = second.stderr(fs::File::create(&log).unwrap()).spawn();
    wait_for("the second process", || {
        let said = fs::read_to_string(&log).unwrap();
        said.contains("waiting for another sink").then_some(())
    });
    second.unwrap()
}

fn terminate(pid: u32) {
    let pid = nix::unistd::Pid::from_raw(pid.try_into().unwrap());
    nix::sys::signal::kill(pid, nix::sys::signal::SIGTERM).unwrap();
}

fn exit_of(mut process: Child) -> ExitStatus {
    wait_for("the exit", || process.try_wait().unwrap())
}

#[tokio::test]
async fn a_second_process_waits_until_it_is_stopped_or_the_first_is_dead() {
    let dir = tempfile::tempdir().unwrap();
    let command = command(Sink::Windowed, dir.path(), 100);
    let (mut first, mut stream) = start(&[], &command).await;
    let second = start_waiting(&[], &command, dir.path());
    terminate(second.id());
    assert_eq!(exit_of(second).signal(), Some(15));

    let third = start_waiting(&[], &command, dir.path());
    send(&mut stream, 0..10).await.unwrap();
    first.kill().await.unwrap();
    assert!(exit_of(third).success());
    assert_delivered(dir.path(), 10);
}

#[tokio::test]
#[ignore = "needs a PID namespace"]
async fn sigterm_ends_the_wait_for_the_lock_in_process_1() {
    let dir = tempfile::tempdir().unwrap();
    let command = command(Sink::Windowed, dir.path(), 100);
    let _first = start(&[], &command).await;
    let unshare = ["unshare", "--map-root-user", "--pid", "--kill-child"];
    let second = start_waiting(&unshare, &command, dir.path());
    let child = fs::read_to_string(format!("/proc/{0}/task/{0}/children", second.id()));
    terminate(child.unwrap().trim().parse().unwrap());
    assert_eq!(exit_of(second).code(), Some(0));
    let said = fs::read_to_string(dir.path().join("waiting.log")).unwrap();
    assert!(said.contains("a signal ended the wait"), "{said}");
}

#[tokio::test]
async fn sigterm_delivers_the_open_window() {
    let dir = tempfile::tempdir().unwrap();
    let (mut process, mut stream) = start(&[], &command(Sink::Windowed, dir.path(), 100)).await;
    send(&mut stream, 0..10).await.unwrap();
    process.signal(Signal::Terminate).await;
    drop(stream);
    assert!(process.wait().await.unwrap().success());
    assert_delivered(dir.path(), 10);
}

#[tokio::test]
async fn a_stop_that_cannot_deliver_exits_with_1_and_the_next_process_delivers() {
    let dir = tempfile::tempdir().unwrap();
    let command = command(Sink::Windowed, dir.path(), 100);
    // This fault shortens the delivery at a stop. No message here has it.
    let mut brief = command.clone();
    brief.extend(["--inject=flush-terminate".into(), "--every=1000".into()]);
    let (mut process, mut stream) = start(&[], &brief).await;
    send(&mut stream, 1..11).await.unwrap();
    fs::remove_dir(dir.path().join(names::WINDOWS)).unwrap();
    process.signal(Signal::Terminate).await;
    drop(stream);
    assert_eq!(process.ended().await.unwrap().code(), Some(1));
    let said = process.stderr_tail();
    assert!(
        said.contains("10 acknowledged messages are undelivered"),
        "{said}"
    );

    assert!(flush(&command).status.success());
    let window = fs::read_to_string(delivered(dir.path()).unwrap()).unwrap();
    assert!(window.lines().eq((1..11).map(message::value)));
}

#[cfg(target_os = "linux")]
#[test]
fn in_a_pod_a_store_in_memory_is_refused_unless_that_is_meant() {
    let dir = tempfile::tempdir_in("/dev/shm").unwrap();
    let command = command(Sink::Windowed, dir.path(), 100);
    let mut pod = Command::new(&command[0]);
    pod.args(&command[1..]).arg("--flush").env_clear();
    pod.envs([
        ("KUBERNETES_SERVICE_HOST", "127.0.0.1"),
        ("NUMAFLOW_POD", "sink-0"),
    ]);
    let refused = pod.output().unwrap();
    let said = String::from_utf8_lossy(&refused.stderr);
    assert!(said.contains("mount a persistent volume"), "{said}");
    assert!(!refused.status.success() && !dir.path().join("state").exists());
    let allowed = pod.env("UDSINK_ALLOW_EPHEMERAL_STORAGE", "true").status();
    assert!(allowed.unwrap().success());
}

#[tokio::test]
async fn a_write_that_the_disk_refuses_is_a_failure_and_leaves_nothing() {
    let dir = tempfile::tempdir().unwrap();
    let command = command(Sink::Windowed, dir.path(), 1_000_000);
    let limited = [
        "sh",
        "-c",
        r#"trap '' XFSZ; ulimit -f 1000; exec "$@""#,
        "sh",
    ];
    let (mut process, mut stream) = start(&limited, &command).await;
    let mut stored = 0;
    let error = loop {
        match send(&mut stream, stored..stored + 100).await {
            Ok(()) => stored += 100,
            Err(error) => break error,
        }
        assert!(stored < 100_000, "the limit has no effect");
    };
    // SQLite reports this limit as it does a quota. Both get the recovery of a full volume, which
    // closes the window and delivers it.
    assert!(stored > 0 && error.contains("over its quota"), "{error}");
    process.kill().await.unwrap();
    assert!(flush(&command).status.success());
    assert_delivered(dir.path(), stored);
}

#[tokio::test]
#[ignore = "needs strace"]
async fn a_batch_has_one_sync_and_a_restart_syncs_what_it_finds() {
    let dir = tempfile::tempdir().unwrap();
    let command = command(Sink::Windowed, dir.path(), 1000);
    let log = dir.path().join("log");
    let strace = [
        "strace",
        "-f",
        "-e",
        "trace=fsync,fdatasync",
        "-o",
        log.to_str().unwrap(),
    ];
    let syncs = || fs::read_to_string(&log).unwrap().matches("sync(").count();
    let (mut process, mut stream) = start(&strace, &command).await;
    for batch in 0..20 {
        let before = syncs();
        send(&mut stream, batch * 10..batch * 10 + 10)
            .await
            .unwrap();
        assert_eq!(syncs(), before + 1);
    }
    process.kill().await.unwrap();
    let _running = start(&strace, &command).await;
    assert!(syncs() > 0);
}

#[tokio::test]
#[ignore = "needs strace"]
async fn nothing_is_acknowledged_while_syncs_fail() {
    for sink in [Sink::Files, Sink::Windowed] {
        let dir = tempfile::tempdir().unwrap();
        let command = command(sink, dir.path(), 1000);
        // After these, starting needs no sync.
        assert!(flush(&command).status.success() && flush(&command).status.success());
        let file = match sink {
            Sink::Files => dir.path().join("files/k0.jsonl"),
            _ => dir.path().join("state/windows.sqlite-wal"),
        };
        let fail = "inject=fsync,fdatasync:error=EIO";
        let strace = [
            "strace",
            "-f",
            "-o",
            "/dev/null",
            "-P",
            file.to_str().unwrap(),
            "-e",
            fail,
        ];
        let (_process, mut stream) = start(&strace, &command).await;
        for _ in 0..3 {
            send(&mut stream, 0..1).await.unwrap_err();
        }
    }
}

#[tokio::test]
#[ignore = "needs a minute, and 700 MB of disk"]
async fn a_window_of_a_million_messages_closes_in_under_100_mib() {
    const MESSAGES: u64 = 1_000_000;
    let dir = tempfile::tempdir().unwrap();
    let (mut process, mut stream) =
        start(&[], &command(Sink::Windowed, dir.path(), MESSAGES)).await;
    let clock = std::time::Instant::now();
    for first in (0..MESSAGES).step_by(500) {
        send(&mut stream, first..first + 500).await.unwrap();
    }
    let intake = clock.elapsed();
    let disk = fs::metadata(dir.path().join("state/windows.sqlite"))
        .unwrap()
        .len();
    wait_for("the window", || delivered(dir.path()));
    let delivery = clock.elapsed() - intake;
    assert_delivered(dir.path(), MESSAGES);
    // The deleting counts too. It commits all the time, so the log is still when it is over.
    let log = dir.path().join("state/windows.sqlite-wal");
    let rest = || {
        fs::metadata(&log)
            .unwrap()
            .modified()
            .unwrap()
            .elapsed()
            .ok()
    };
    wait_for("the deleting", || rest().filter(|rest| rest.as_secs() >= 2));
    let status = format!("/proc/{}/status", process.endpoint().pid().await.unwrap());
    let status = fs::read_to_string(status).unwrap();
    let peak = status
        .lines()
        .find_map(|line| line.strip_prefix("VmHWM:"))
        .unwrap();
    let peak: u64 = peak.trim_end_matches("kB").trim().parse().unwrap();
    println!("peak {peak} KiB, store {disk} B, intake {intake:.1?}, delivery {delivery:.1?}");
    assert!(peak < 100 << 10);
    process.signal(Signal::Terminate).await;
    drop(stream);
    assert!(process.wait().await.unwrap().success());
}
