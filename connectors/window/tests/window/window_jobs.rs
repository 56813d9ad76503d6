//! `split_reduce`.

use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::sync::{Arc, Barrier, Mutex, mpsc as blocking};
use std::time::Duration;

use tokio::sync::mpsc::{UnboundedReceiver, unbounded_channel};
use udsink::window::{Closed, FakeClock, Job, Jobs, Window, Windowed, split_reduce};
use udsink::{BoxError, Poison, convert, testing};

use crate::window_rig::{at, eventually, secs};

/// A window whose messages name its jobs.
struct Plan {
    sink: Windowed,
    clock: FakeClock,
    reduced: UnboundedReceiver<Vec<(String, String)>>,
    _dir: tempfile::TempDir,
}

async fn plan<Fut: Future<Output = Result<String, BoxError>>>(
    jobs: Jobs,
    names: &[&str],
    work: impl FnOnce(Job<usize>) -> Fut + Clone + Send + 'static,
) -> Plan {
    let dir = tempfile::tempdir().unwrap();
    let clock = FakeClock::new(at(0));
    let (results, reduced) = unbounded_channel();
    let split = async |window: Closed<String>| {
        let mut items = window.items();
        let mut parts = Vec::new();
        while let Some(item) = items.next().await? {
            parts.push((item.value, parts.len()));
        }
        Ok(parts)
    };
    let reduce = async move |_, all| Ok(results.send(all)?);
    let handler = split_reduce(jobs, split, work, reduce);
    let options = Windowed::options()
        .clock(clock.clone())
        .backoff(secs(0), secs(0));
    let window = Window::count(names.len() as u64);
    let sink = options
        .open(&dir, window, convert::utf8, handler)
        .await
        .unwrap();
    testing::send(&sink, names.iter().copied()).await;
    Plan {
        sink,
        clock,
        reduced,
        _dir: dir,
    }
}

fn eager() -> Jobs {
    Jobs::default().backoff(Duration::ZERO, Duration::ZERO)
}

#[tokio::test]
async fn jobs_that_never_await_run_in_parallel_up_to_the_limit() {
    let shared = Arc::new((Barrier::new(3), AtomicUsize::new(0)));
    let work = async move |job: Job<usize>| {
        let (barrier, running) = &*shared;
        let beside = running.fetch_add(1, SeqCst);
        barrier.wait();
        running.fetch_sub(1, SeqCst);
        Ok(format!("{} {}", job.input, beside < 3))
    };
    let names = ["f", "e", "d", "c", "b", "a"];
    let mut plan = plan(eager().concurrency(3), &names, work).await;
    let expected = names
        .iter()
        .zip(0..)
        .map(|(name, n)| (name.to_string(), format!("{n} true")));
    assert_eq!(
        plan.reduced.recv().await.unwrap(),
        expected.collect::<Vec<_>>()
    );
}

#[tokio::test]
async fn a_job_keeps_its_key_and_nothing_is_reduced_until_all_succeed() {
    let tries = Arc::new(Mutex::new(Vec::new()));
    let log = tries.clone();
    let work = async move |job: Job<usize>| {
        let count = {
            let mut log = log.lock().unwrap();
            log.push((job.name.clone(), job.attempt, job.key.clone()));
            log.len()
        };
        match count {
            2 => Err("down".into()),
            3 => panic!("a bug"),
            _ => Ok(job.key),
        }
    };
    let mut plan = plan(eager().concurrency(1).retries(1), &["a", "b"], work).await;
    plan.sink.drain().await.unwrap();
    assert_eq!(plan.reduced.len(), 1);
    let keys: Vec<_> = plan
        .reduced
        .recv()
        .await
        .unwrap()
        .into_iter()
        .map(|pair| pair.1)
        .collect();
    assert!(
        keys[0].contains("-000000000001-") && keys[0].ends_with("/a"),
        "{keys:?}"
    );
    let a = |attempt| ("a".to_owned(), attempt, keys[0].clone());
    let b = |attempt| ("b".to_owned(), attempt, keys[1].clone());
    assert_eq!(*tries.lock().unwrap(), [a(1), b(1), b(2), a(1), b(1)]);
}

#[tokio::test]
async fn a_job_that_awaits_or_computes_too_long_is_retried() {
    let (started, mut starts) = unbounded_channel();
    let (_release, stuck) = blocking::channel::<()>();
    let stuck = Arc::new(Mutex::new(stuck));
    let work = async move |job: Job<usize>| {
        started.send(job.attempt)?;
        match job.attempt {
            1 => std::future::pending().await,
            2 => drop(stuck.lock().unwrap().recv()),
            _ => {}
        }
        Ok(job.attempt.to_string())
    };
    let mut plan = plan(eager().concurrency(1).timeout(secs(30)), &["a"], work).await;
    for attempt in 1..=2 {
        assert_eq!(starts.recv().await, Some(attempt));
        plan.clock.advance(secs(30));
    }
    assert_eq!(
        plan.reduced.recv().await.unwrap(),
        [("a".into(), "3".into())]
    );
}

#[tokio::test]
async fn a_retry_waits_for_its_backoff() {
    let work = async |job: Job<usize>| match job.attempt {
        1 => Err("down".into()),
        _ => Ok(String::new()),
    };
    let jobs = Jobs::default()
        .backoff(secs(40), secs(40))
        .timeout(Duration::MAX);
    let mut plan = plan(jobs, &["a"], work).await;
    let mut waited = 0;
    eventually("the retry", async || {
        plan.clock.advance(secs(1));
        waited += 1;
        plan.reduced.try_recv().ok()
    })
    .await;
    assert!(waited >= 30, "{waited}");
}

#[tokio::test]
async fn poison_and_twin_names_set_the_window_aside_unreduced() {
    for (names, expected_tries) in [(["a", "bad", "c"], 2), (["a", "b", "a"], 0)] {
        let tries = Arc::new(AtomicUsize::new(0));
        let count = tries.clone();
        let work = async move |job: Job<usize>| {
            count.fetch_add(1, SeqCst);
            match &*job.name {
                "bad" => Err(Poison::new("no such user").into()),
                _ => Ok(String::new()),
            }
        };
        let plan = plan(eager().concurrency(1), &names, work).await;
        plan.sink.drain().await.unwrap();
        assert_eq!(plan.sink.status().await.unwrap().set_aside, 1);
        assert_eq!(
            (tries.load(SeqCst), plan.reduced.len()),
            (expected_tries, 0)
        );
    }
}

#[test]
fn a_runtime_shuts_down_while_a_job_computes() {
    let (_release, stuck) = blocking::channel::<()>();
    let stuck = Arc::new(Mutex::new(stuck));
    let runtime = tokio::runtime::Runtime::new().unwrap();
    runtime.block_on(async {
        let (started, mut starts) = unbounded_channel();
        let work = async move |_| {
            started.send(())?;
            Ok(format!("{:?}", stuck.lock().unwrap().recv()))
        };
        let plan = plan(eager(), &["a"], work).await;
        starts.recv().await;
        assert_eq!(plan.sink.status().await.unwrap().waiting, 1);
    });
    // This would never return if the job were on tokio's blocking pool.
    drop(runtime);
}
