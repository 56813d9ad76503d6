//! A reason's way from a primary sink's process to a fallback sink's.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::process::Command;
use std::sync::Arc;

use bytes::Bytes;
use futures_util::future::join_all;
use nix::sys::signal::Signal;
use tempfile::TempDir;
use udsink::testing::Reasons;
use udsink::{Datum, Outcome, Role};
use udsink_proto::Timestamp;
use udsink_proto::engine::{Stream, frame};
use udsink_proto::sink::v1::Status::{self, Failure, Fallback, Success};
use udsink_proto::sink::v1::sink_request::Request;

use crate::child::{Child, socket_dir};
use crate::support::*;

const FOLDER: &str = "udsink-reasons";
const MAX_BYTES: usize = 8 << 20;

struct Pod {
    primary: Child,
    fallback: Child,
    dir: Arc<TempDir>,
}

impl Pod {
    async fn start() -> (Self, Stream) {
        Self::start_in(socket_dir()).await
    }

    /// Like the engine, it waits for both sinks. The stream is the primary's.
    async fn start_in(dir: Arc<TempDir>) -> (Self, Stream) {
        let pod = Self {
            primary: sink(&dir, Role::Primary),
            fallback: sink(&dir, Role::Fallback),
            dir,
        };
        pod.fallback.stream().await;
        let stream = pod.primary.stream().await;
        (pod, stream)
    }

    /// The reasons with which the fallback's handler gets these.
    async fn reasons(&self, diverted: &[Request]) -> Vec<String> {
        let mut stream = self.fallback.stream().await;
        let results = stream.exchange(diverted.to_vec()).await.unwrap();
        results.into_iter().map(|result| result.err_msg).collect()
    }

    fn file_sizes(&self) -> Vec<usize> {
        let files = fs::read_dir(self.dir.path().join(FOLDER)).unwrap();
        let size = |file: fs::DirEntry| file.metadata().unwrap().len() as usize;
        files.map(Result::unwrap).map(size).collect()
    }
}

fn sink(dir: &Arc<TempDir>, role: Role) -> Child {
    Child::spawn(dir, role, &[("SINKER", "by-role")])
}

fn messages(values: impl IntoIterator<Item = impl Into<Vec<u8>>>) -> Vec<Request> {
    let message = |(id, value)| Request {
        keys: vec!["eu".into(), "tea".into()],
        event_time: Some(Timestamp {
            seconds: 1_700_000_000,
            nanos: 7,
        }),
        ..request(id, value)
    };
    values.into_iter().enumerate().map(message).collect()
}

fn retry(requests: &[Request], count: u32) -> Vec<Request> {
    let mut requests = requests.to_vec();
    for request in &mut requests {
        let groups = &mut request.metadata.as_mut().unwrap().sys_metadata;
        let group = &mut groups.get_mut("sink").unwrap().key_value;
        group.insert("retry_count".into(), count.to_string().into());
    }
    requests
}

async fn send(stream: &mut Stream, requests: &[Request]) -> Vec<Status> {
    statuses(&stream.exchange(requests.to_vec()).await.unwrap())
}

#[tokio::test]
async fn a_diverted_message_has_its_reason_or_its_last_failure() {
    let (pod, mut stream) = Pod::start().await;
    let batch = messages([
        "ok",
        "divert größer\tals 5",
        "divert",
        "fail down",
        "fail-then-divert refused",
        "fail-then-divert",
    ]);
    let first = [Success, Fallback, Fallback, Failure, Failure, Failure];
    assert_eq!(send(&mut stream, &batch).await, first);
    let second = [Failure, Fallback, Fallback];
    assert_eq!(send(&mut stream, &retry(&batch[3..], 1)).await, second);
    assert_eq!(send(&mut stream, &retry(&batch[3..4], 2)).await, [Failure]);
    let expected = [
        "größer\tals 5",
        "none",
        "down at retry 2",
        "refused",
        "none",
    ];
    assert_eq!(pod.reasons(&batch[1..]).await, expected);
    // A tool that plays the engine finds it too.
    let datum = Datum::decode(prost::Message::encode_to_vec(&batch[4]).into()).unwrap();
    let found = Reasons::open(pod.dir.path()).fallback(&datum);
    assert_eq!(found, Outcome::fallback_because("refused"));
}

#[tokio::test]
async fn the_kind_travels_with_the_text() {
    let (pod, mut stream) = Pod::start().await;
    let mut batch = messages(["classify no price", "classify", "divert bad", "fail down"]);
    send(&mut stream, &batch).await;
    for request in &mut batch {
        request.headers.insert("show-kind".into(), String::new());
    }
    let expected = [
        r#"Some("mapping"): no price"#,
        r#"Some("mapping"): none"#,
        "None: bad",
        r#"Some("retries_exhausted"): down at retry 0"#,
    ];
    assert_eq!(pod.reasons(&batch).await, expected);
}

#[tokio::test]
async fn the_group_may_read_reasons_and_no_one_else_whatever_the_umask() {
    for umask in ["000", "077"] {
        let env = [("SINKER", "by-role"), ("UMASK", umask)];
        let (child, mut stream) = Child::start(Role::Primary, &env).await;
        send(&mut stream, &messages(["divert bad"])).await;
        let folder = child.dir().join(FOLDER);
        let file = folder.read_dir().unwrap().next().unwrap().unwrap().path();
        let modes = [folder, file].map(|path| path.metadata().unwrap().permissions().mode());
        assert_eq!(modes.map(|mode| mode & 0o777), [0o750, 0o640]);
    }
}

#[tokio::test]
async fn reasons_that_find_no_room_are_warned_of() {
    let (pod, mut stream) = Pod::start().await;
    let value = format!("divert {}", "x".repeat(1024));
    for (len, is_over) in [(8000, false), (8000, false), (9000, true)] {
        send(&mut stream, &messages(vec![&*value; len])).await;
        let log = pod.primary.stderr();
        assert_eq!(log.contains("will lack reasons"), is_over, "{log}");
    }
}

#[tokio::test]
async fn every_reason_of_a_full_batch_arrives_cut_at_1_kib() {
    let (pod, mut stream) = Pod::start().await;
    let reason = |number| format!("{number:04}{}", "é".repeat(600));
    // Small values, large ones, and small ones that are past 8 MiB together.
    for (len, padding) in [(500, 0), (500, 20_000), (3000, 2500)] {
        let value = |number| format!("divert {}\n{}", reason(number), "x".repeat(padding));
        let batch = messages((0..len).map(value));
        assert_eq!(send(&mut stream, &batch).await, vec![Fallback; len]);
        let expected = (0..len).map(|number| reason(number)[..1024].to_owned());
        assert!(pod.reasons(&batch).await.into_iter().eq(expected), "{len}");
    }
}

#[tokio::test]
async fn frames_may_be_cut_anywhere() {
    let (pod, mut stream) = Pod::start().await;
    let batch = messages(["divert first", "ok", "divert last"]);
    for byte in frame::batch(batch.clone()).flatten() {
        stream.send(vec![byte].into()).await.unwrap();
    }
    stream.results().await.unwrap();
    assert_eq!(pod.reasons(&batch).await, ["first", "none", "last"]);
}

#[tokio::test]
async fn streams_that_share_ids_keep_their_own_reasons() {
    let (pod, _) = Pod::start().await;
    join_all((0..8).map(async |partition| {
        let mut stream = pod.primary.stream().await;
        for round in 0..5 {
            let reason = |number| format!("{partition}/{round}/{number}");
            let batch = messages((0..100).map(|number| format!("divert {}", reason(number))));
            send(&mut stream, &batch).await;
            let expected: Vec<_> = (0..100).map(reason).collect();
            assert_eq!(pod.reasons(&batch).await, expected);
        }
    }))
    .await;
}

#[tokio::test]
async fn reasons_outlive_a_restart_of_either_sink_or_both() {
    for signal in [Signal::SIGTERM, Signal::SIGKILL] {
        let (mut pod, mut stream) = Pod::start().await;
        let batch = messages(["divert bad", "fail down"]);
        send(&mut stream, &batch).await;
        drop(stream);
        let expected = ["bad", "down at retry 0"];

        pod.fallback.end(signal).await;
        pod.fallback = sink(&pod.dir, Role::Fallback);
        assert_eq!(pod.reasons(&batch).await, expected);

        for _ in 0..2 {
            pod.fallback.end(signal).await;
            pod.primary.end(signal).await;
            pod = Pod::start_in(pod.dir.clone()).await.0;
            assert_eq!(pod.reasons(&batch).await, expected);
        }

        pod.primary.end(signal).await;
        pod.primary = sink(&pod.dir, Role::Primary);
        send(&mut pod.primary.stream().await, &retry(&batch[1..], 1)).await;
        assert_eq!(pod.reasons(&batch).await, ["bad", "down at retry 1"]);
    }
}

#[tokio::test]
async fn reasons_outlast_65535_retries_which_take_no_more_room() {
    // In memory if possible, as in a pod. A disk makes this take twice as long.
    let dir = tempfile::tempdir_in("/dev/shm").map_or_else(|_| socket_dir(), Arc::new);
    let (pod, mut stream) = Pod::start_in(dir).await;
    let batch = messages(["divert bad", "fail down"]);
    send(&mut stream, &batch).await;
    // Many at a time, which saves the round trips.
    for counts in Vec::from_iter(1..=65_535).chunks(1000) {
        let frames = |&count: &u32| frame::batch(retry(&batch[1..], count));
        let frames: Vec<Bytes> = counts.iter().flat_map(frames).collect();
        stream.send(frames.concat().into()).await.unwrap();
        for _ in counts {
            assert_eq!(statuses(&stream.results().await.unwrap()), [Failure]);
        }
    }
    assert_eq!(pod.file_sizes().len(), 2);
    assert_eq!(pod.reasons(&batch).await, ["bad", "down at retry 65535"]);
}

#[tokio::test]
async fn a_flood_is_bounded_and_spares_a_stream_that_is_still_retrying() {
    let (pod, mut retrying) = Pod::start().await;
    let held = messages(["divert bad", "fail down"]);
    send(&mut retrying, &held).await;
    let mut flooding = pod.primary.stream().await;
    let long = "x".repeat(1024);
    // 10 MiB of each class.
    for round in 0..20 {
        let values = ["divert", "fail"].map(|verb| format!("{verb} {round}{long}"));
        let batch = messages(values.into_iter().cycle().take(1000));
        send(&mut flooding, &batch).await;
    }
    let size: usize = pod.file_sizes().iter().sum();
    assert!((MAX_BYTES..=2 * MAX_BYTES).contains(&size), "{size}");
    assert_eq!(pod.reasons(&held).await, ["bad", "down at retry 0"]);
}

#[tokio::test]
async fn a_batch_that_succeeds_touches_no_file() {
    let (pod, mut stream) = Pod::start().await;
    assert_serves(&mut stream).await;
    assert!(!pod.dir.path().join(FOLDER).exists());
}

/// Messages are answered as ever, and only the reason is missing.
async fn assert_goes_without(pod: &Pod, stream: &mut Stream, cause: &str) {
    let batch = messages(["ok", "divert lost", "fail lost"]);
    assert_eq!(send(stream, &batch).await, [Success, Fallback, Failure]);
    assert_eq!(pod.reasons(&batch[1..]).await, ["none"; 2]);
    let log = pod.primary.stderr();
    assert!(log.contains("will lack reasons"), "{log}");
    assert!(log.contains(cause), "{log}");
}

async fn assert_recovers(pod: &Pod, stream: &mut Stream) {
    let batch = messages(["divert again"]);
    send(stream, &batch).await;
    assert_eq!(pod.reasons(&batch).await, ["again"]);
}

#[tokio::test]
async fn a_folder_that_cannot_be_written_costs_only_the_reasons() {
    let (pod, mut stream) = Pod::start().await;
    let in_the_way = pod.dir.path().join(FOLDER);
    fs::write(&in_the_way, "").unwrap();
    assert_goes_without(&pod, &mut stream, "Not a directory").await;
    fs::remove_file(in_the_way).unwrap();
    assert_recovers(&pod, &mut stream).await;
}

#[tokio::test]
#[ignore = "mounts a volume: see .ci/steps/servers/socket-volume.sh"]
async fn a_full_or_read_only_volume_costs_only_the_reasons() {
    let dir = socket_dir();
    let run = |program: &str, args: &[&str]| {
        let status = Command::new(program).args(args).arg(dir.path()).status();
        assert!(status.unwrap().success(), "{program} {args:?}");
    };
    run("mount", &["-t", "tmpfs", "-o", "size=64k", "tmpfs"]);
    let (pod, mut stream) = Pod::start_in(dir.clone()).await;

    let filler = dir.path().join("filler");
    fs::write(&filler, [0; 64 << 10]).unwrap_err();
    assert_goes_without(&pod, &mut stream, "No space left").await;
    fs::remove_file(filler).unwrap();

    run("mount", &["-o", "remount,ro"]);
    assert_goes_without(&pod, &mut stream, "Read-only").await;
    run("mount", &["-o", "remount,rw"]);

    // The volume holds 16 files at most, so old reasons have to make room.
    for round in 0..40 {
        send(&mut stream, &messages([format!("divert {round}")])).await;
    }
    assert_recovers(&pod, &mut stream).await;
    run("umount", &["--lazy"]);
}

#[tokio::test]
async fn only_the_sinker_of_the_role_is_built() {
    let (pod, _) = Pod::start().await;
    for (child, role) in [(&pod.primary, "primary"), (&pod.fallback, "fallback")] {
        let log = child.stderr();
        let built = log.lines().filter(|line| line.starts_with("built"));
        assert!(built.eq([format!("built the {role} sinker")]), "{log}");
    }
    let (succeeded, log) = sink(&socket_dir(), Role::OnSuccess).wait().await;
    assert!(!succeeded && !log.contains("built"), "{log}");
    assert!(
        log.contains("this container is the on-success sink"),
        "{log}"
    );
}
