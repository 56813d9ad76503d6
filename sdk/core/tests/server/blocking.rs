//! Handlers that block their thread while they read their batch.

use std::time::Duration;
use std::{iter, thread};

use futures_util::future::join_all;
use tokio::runtime::{Builder, Runtime};
use tokio::sync::mpsc::error::TryRecvError;
use udsink::{Response, Server, SinkRequest};
use udsink_proto::engine::{Connection, Stream};
use udsink_proto::sink::v1::Status::Success;

use crate::support::*;

/// A way to read the rest of a batch without yielding.
type Blocking = fn(&mut Input) -> Vec<SinkRequest>;

const WAYS: [(&str, Blocking); 5] = [
    ("blocking_recv on a scoped thread", |input| {
        on_a_thread(|| iter::from_fn(|| input.blocking_recv()).collect())
    }),
    ("blocking_recv_many on a scoped thread", |input| {
        let mut rest = Vec::new();
        on_a_thread(|| while input.blocking_recv_many(&mut rest, 20) > 0 {});
        rest
    }),
    ("a runtime of its own", |input| {
        on_a_thread(|| {
            let runtime = Builder::new_current_thread().build().unwrap();
            iter::from_fn(|| runtime.block_on(input.recv())).collect()
        })
    }),
    ("try_recv and sleep", |input| {
        let mut rest = Vec::new();
        loop {
            match input.try_recv() {
                Ok(request) => rest.push(request),
                Err(TryRecvError::Empty) => thread::sleep(Duration::from_millis(1)),
                Err(TryRecvError::Disconnected) => return rest,
            }
        }
    }),
    ("block_in_place", |input| {
        tokio::task::block_in_place(|| iter::from_fn(|| input.blocking_recv()).collect())
    }),
];

fn on_a_thread<T: Send>(work: impl FnOnce() -> T + Send) -> T {
    thread::scope(|scope| scope.spawn(work).join().unwrap())
}

/// A server on a runtime of its own, so that the test's end of the stream is never blocked.
struct Rig {
    dir: tempfile::TempDir,
    runtime: Option<Runtime>,
}

impl Rig {
    async fn start(workers: usize, read_the_rest: Blocking) -> Self {
        let sinker = bare(async move |mut input| {
            let first = input.recv().await;
            let requests = first.into_iter().chain(read_the_rest(&mut input));
            requests.map(|request| Response::ok(request.id)).collect()
        });
        let mut builder = Builder::new_multi_thread();
        let runtime = builder.worker_threads(workers).enable_all().build();
        let (runtime, dir) = (runtime.unwrap(), tempfile::tempdir().unwrap());
        runtime.spawn(in_dir(Server::new(sinker), dir.path()).start());
        until(|| dir.path().join("info").exists()).await;
        Self {
            dir,
            runtime: Some(runtime),
        }
    }

    async fn stream(&self) -> Stream {
        let connection = Connection::open(self.dir.path().join("sock")).await;
        connection.unwrap().stream().await.unwrap()
    }
}

impl Drop for Rig {
    fn drop(&mut self) {
        self.runtime.take().unwrap().shutdown_background();
    }
}

async fn each_way_gets_its_batches(workers: usize, streams: usize) {
    for (name, way) in WAYS {
        let rig = Rig::start(workers, way).await;
        let streams = join_all((0..streams).map(async |_| {
            let mut stream = rig.stream().await;
            for len in [1, 4, 5, 50, 2000] {
                let results = stream.exchange(batch(len)).await.unwrap();
                assert_eq!(statuses(&results), vec![Success; len]);
            }
        }));
        in_time(name, streams).await;
    }
}

#[tokio::test]
async fn on_one_worker() {
    each_way_gets_its_batches(1, 1).await;
}

#[tokio::test]
async fn on_two_workers() {
    each_way_gets_its_batches(2, 1).await;
}

#[tokio::test]
async fn with_more_streams_than_workers() {
    each_way_gets_its_batches(2, 3).await;
}
