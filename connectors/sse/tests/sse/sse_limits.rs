//! Clients that are too many, silent or stalled, and the stop.

use std::fs::File;
use std::io::{BufRead, BufReader, Write};
use std::net::SocketAddr;
use std::time::Duration;

use futures_util::FutureExt;
use tempfile::tempdir;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;
use tokio::sync::mpsc;
use tokio::time::{Instant, advance};
use udsink::Sinker;
use udsink::sinks::{Files, Format};

use crate::browser::{Browser, builder, listen, message, raise_descriptor_limit, stop_time};
use crate::scratch::{child, in_child, keyed, store, texts};

const TOO_MANY: &str = "there are too many clients\n";

/// The sinks run in a child with 256 descriptors, and their clients here.
#[tokio::test]
async fn clients_leave_descriptors_for_the_other_sinks() {
    if let Some(root) = in_child() {
        let sinks = [listen(builder()).await, listen(builder()).await];
        for sink in &sinks {
            println!("\nlistening {}", sink.local_addr());
        }
        let crowded = tokio::task::spawn_blocking(|| std::io::stdin().lines().next());
        crowded.await.unwrap();
        let files = Files::by_key(&root, Format::Lines).unwrap();
        store(&files, (0..40).map(|n| keyed(&[&n.to_string()], "x"))).await;
        let spare = Vec::from_iter((0..64).map(|_| File::open(&root)));
        return assert!(spare.iter().all(Result::is_ok));
    }

    let dir = tempdir().unwrap();
    let mut sinks = child("ulimit -n 256", dir.path()).spawn().unwrap();
    let mut lines = BufReader::new(sinks.stdout.take().unwrap()).lines();
    let mut address = || -> SocketAddr {
        let found = lines.find_map(|line| line.ok()?.strip_prefix("listening ")?.parse().ok());
        found.unwrap()
    };
    let (mut clients, mut silent) = (Vec::new(), Vec::new());
    for address in [address(), address()] {
        for _ in 0..80 {
            silent.push(TcpStream::connect(address).await.unwrap());
            clients.push(Browser::ask_at(address, "GET /events", &[]).await);
        }
    }
    let statuses = Vec::from_iter(clients.iter().map(|client| client.status));
    assert_eq!(statuses, [vec![200; 96], vec![503; 64]].concat());
    writeln!(sinks.stdin.as_ref().unwrap()).unwrap();
    let ended = sinks.wait_with_output().unwrap();
    assert!(ended.status.success(), "{ended:?}");
    assert_eq!(texts(&dir), ["x\n"; 40]);
}

/// Time passes only as the test lets it, and far less than the 10 s that a request may take.
#[tokio::test]
async fn silent_connections_make_way_for_one_that_asks() {
    raise_descriptor_limit();
    let _time = stop_time();
    let sink = listen(builder().max_clients(1)).await;
    let mut subscribed = Browser::subscribe(&sink, "").await;
    let mut silent = Vec::new();
    for n in 0..600 {
        let mut socket = TcpStream::connect(sink.local_addr()).await.unwrap();
        socket.write_all(&b"GET /eve"[..n % 2 * 8]).await.unwrap();
        silent.push(socket);
    }
    // It follows the others out of the kernel's queue, so by then they have taken every slot.
    let mut asking = std::pin::pin!(Browser::ask(&sink, "GET /events", &[]));
    let start = Instant::now();
    let refused = loop {
        if let Some(browser) = asking.as_mut().now_or_never() {
            break browser;
        }
        assert!(start.elapsed() < Duration::from_secs(2));
        advance(Duration::from_micros(100)).await;
    };
    assert_eq!(refused.reply().await, (503, TOO_MANY.into()));

    let mut reply = String::new();
    silent[0].read_to_string(&mut reply).await.unwrap();
    assert!(reply.starts_with("HTTP/1.0 503") && reply.ends_with(TOO_MANY));
    store(&sink, ["still here"]).await;
    assert_eq!(subscribed.next().await, message("still here"));
}

#[tokio::test]
async fn a_client_that_has_stopped_reading_loses_its_slot() {
    let _time = stop_time();
    let (gone, mut departures) = mpsc::unbounded_channel();
    let builder = builder().max_clients(2);
    let sink = listen(builder.on_disconnect(move |client| {
        let _ = gone.send((client.params().count(), Instant::now()));
    }))
    .await;
    let _stalled = Browser::subscribe(&sink, "?stalled").await;
    let mut keen = Browser::subscribe(&sink, "").await;
    let (start, value) = (Instant::now(), "x".repeat(100_000));
    for _ in 0..100 {
        store(&sink, [&*value]).await;
        assert!(keen.next().await == message(&value));
    }
    assert_eq!(Browser::ask(&sink, "GET /events", &[]).await.status, 503);

    // The kernel may find a little more room late, which starts the time again.
    let (params, time) = loop {
        advance(Duration::from_secs(1)).await;
        if let Ok(departure) = departures.try_recv() {
            break departure;
        }
    };
    assert_eq!(params, 1);
    assert!((60..=130).contains(&(time - start).as_secs()));
    let mut next = Browser::subscribe(&sink, "").await;
    store(&sink, ["next"]).await;
    assert_eq!(next.next().await, message("next"));
    assert_eq!(keen.next().await, message("next"));
}

#[tokio::test]
async fn a_slow_client_is_kept_for_as_long_as_it_reads() {
    let _time = stop_time();
    let sink = listen(builder().stall_timeout(Duration::from_secs(100))).await;
    let mut slow = Browser::subscribe(&sink, "").await;
    let value = "x".repeat(1 << 20);
    store(&sink, [&*value; 6]).await;
    for _ in 0..6 {
        advance(Duration::from_secs(40)).await;
        assert!(slow.next().await == message(&value));
    }
}

/// The runtime ends right after the hook, as when `main` returns.
#[test]
fn closing_sends_the_last_events_and_leaves_the_sink_usable() {
    let runtime = tokio::runtime::Builder::new_current_thread()
        .enable_all()
        .build()
        .unwrap();
    let (sink, sockets) = runtime.block_on(async {
        let _time = stop_time();
        let (sink, mut sockets) = (listen(builder()).await, Vec::new());
        for query in ["", "?sample=3600"] {
            sockets.push(Browser::subscribe(&sink, query).await.into_std());
        }
        for value in ["first", "last"] {
            store(&sink, [value]).await;
            sink.close_sink().await;
        }
        (sink, sockets)
    });
    drop((runtime, sink));
    for socket in sockets {
        let lines = BufReader::new(socket).lines().map(Result::unwrap);
        let data = Vec::from_iter(lines.filter(|line| line.starts_with("data")));
        assert_eq!(data, ["data: first", "data: last"]);
    }
}

#[tokio::test]
async fn closing_waits_two_seconds_for_a_stalled_client() {
    let sink = listen(builder()).await;
    let _stalled = Browser::subscribe(&sink, "").await;
    store(&sink, vec!["x".repeat(1 << 20); 12]).await;
    tokio::time::pause();
    let start = Instant::now();
    sink.close_sink().await;
    assert_eq!(start.elapsed().as_secs(), 2);
}
