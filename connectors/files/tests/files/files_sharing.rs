//! Streams and replicas on one file. Two `Files` share nothing but the disk, as replicas do.

use std::fs::{self, File};
use std::sync::Arc;

use futures_util::FutureExt;
use futures_util::future::join_all;
use rustix::fs::{FlockOperation, flock};
use tempfile::tempdir;
use tokio::runtime::Builder;
use udsink::sinks::{Files, Format};
use udsink::testing;

use crate::scratch::{store, texts};

#[tokio::test(flavor = "multi_thread")]
async fn streams_and_replicas_neither_interleave_nor_lose_a_rotation() {
    let dir = tempdir().unwrap();
    let open = |_| Files::single(dir.path().join("out.txt"), Format::Lines).unwrap();
    let replicas = [0, 1]
        .map(open)
        .map(|sink| Arc::new(sink.rotate_at(1 << 20)));
    // A batch takes several writes.
    let line = |stream: usize, n: usize| format!("{stream} {n} {}", "x".repeat(100_000));
    let streams = (0..6).map(|stream| {
        let sink = replicas[stream % 2].clone();
        tokio::spawn(async move {
            for batch in 0..5 {
                store(
                    &sink,
                    (0..7)
                        .map(|n| line(stream, batch * 7 + n))
                        .collect::<Vec<_>>(),
                )
                .await;
            }
        })
    });
    assert!(join_all(streams).await.iter().all(Result::is_ok));
    let files = texts(&dir);
    assert_eq!(files.len(), 21);
    let mut next = [0; 6];
    for found in files.concat().lines() {
        let stream = found[..1].parse().unwrap();
        assert!(found == line(stream, next[stream]));
        next[stream] += 1;
    }
    assert_eq!(next, [35; 6]);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_reader_sees_only_whole_latest_values() {
    let dir = tempdir().unwrap();
    let path = dir.path().join("out");
    let open = || Files::single(&path, Format::Lines).unwrap().latest_only();
    let values = ["a".repeat(300_000) + "\n", "b".repeat(100_000) + "\n"];
    store(&open(), [&*values[0]]).await;
    let replicas = values.clone().map(|value| {
        let sink = open();
        tokio::spawn(async move {
            for _ in 0..30 {
                store(&sink, [value.clone()]).await;
            }
        })
    });
    while !replicas.iter().all(|replica| replica.is_finished()) {
        assert!(values.contains(&fs::read_to_string(&path).unwrap()));
    }
    assert!(join_all(replicas).await.iter().all(Result::is_ok));
    assert_eq!(texts(&dir).len(), 1);
}

/// Or it could land after its own retry.
#[test]
fn a_batch_dropped_while_it_waits_for_a_replica_is_never_written() {
    let dir = tempdir().unwrap();
    let path = dir.path().join("out");
    let draft = dir.path().join(".out+new");
    let sink = Files::single(&path, Format::Lines).unwrap().latest_only();
    let replica = File::create(&draft).unwrap();
    flock(&replica, FlockOperation::LockExclusive).unwrap();
    let runtime = Builder::new_current_thread()
        .enable_time()
        .max_blocking_threads(1)
        .build()
        .unwrap();
    runtime.block_on(async {
        // That this returns at all shows that the lock is not awaited on the async thread.
        assert!(testing::send(&sink, ["old"]).now_or_never().is_none());
        drop(replica);
        // This queues behind the batch's job.
        tokio::task::spawn_blocking(|| ()).await.unwrap();
    });
    assert!(!path.exists());
}

#[test]
fn a_batch_dropped_while_it_is_written_leaves_whole_records() {
    let dir = tempdir().unwrap();
    let path = dir.path().join("out");
    let sink = Files::single(&path, Format::Lines).unwrap();
    let line = |n: u8| n.to_string().repeat(400_000);
    let runtime = Builder::new_current_thread().enable_time().build().unwrap();
    runtime.block_on(async {
        for n in 0..8 {
            let len = || fs::metadata(&path).map_or(0, |file| file.len());
            let before = u64::from(n) * 8 * 400_001;
            let mut batch = Box::pin(testing::send(&sink, vec![line(n); 8]));
            while (&mut batch).now_or_never().is_none() && len() <= before {
                tokio::task::yield_now().await;
            }
        }
    });
    drop(runtime);
    let text = fs::read_to_string(path).unwrap();
    let lines: Vec<_> = text.split_terminator('\n').collect();
    assert!(text.ends_with('\n') && lines.len() == 64);
    assert!(
        lines
            .chunks(8)
            .all(|batch| batch == vec![line(batch[0].as_bytes()[0] - b'0'); 8])
    );
}
