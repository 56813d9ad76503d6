use std::io::Read;
use std::net::TcpStream;
use std::time::Instant;

use udsink::testing::request;

use crate::subject::{POD, Subject, free_address, get, send, until};

#[tokio::test]
async fn metrics_have_help_texts_and_buckets() {
    let address = free_address();
    let env = [POD, &[("METRICS_LISTEN", &address)]].concat();
    let (_subject, mut stream) = Subject::start(&env).await;
    let batch = ["say it", "ok", "fail now"].map(|value| request(value).id(value));
    send(&mut stream, batch).await;

    let page = get(format!("http://{address}/metrics")).await.unwrap();
    let version = env!("CARGO_PKG_VERSION");
    for line in [
        "# HELP udsink_messages_total Results sent to the engine, by status.",
        r#"udsink_messages_total{status="success"} 2"#,
        r#"udsink_messages_total{status="failure"} 1"#,
        r#"udsink_messages_total{status="fallback"} 0"#,
        "# TYPE udsink_batch_size histogram",
        r#"udsink_batch_size_bucket{le="2"} 0"#,
        r#"udsink_batch_size_bucket{le="5"} 1"#,
        "# TYPE udsink_batch_duration_seconds histogram",
        r#"own_seconds_bucket{le="0.1"} 0"#,
        r#"own_seconds_bucket{le="0.25"} 1"#,
        &format!(
            r#"udsink_info{{pipeline="shop",vertex="out",replica="3",role="primary",version="{version}"}} 1"#
        ),
    ] {
        assert!(page.lines().any(|found| found == line), "{line}\n{page}");
    }
}

#[tokio::test]
async fn each_call_is_timed_whatever_its_result() {
    let address = free_address();
    let env = [("METRICS_LISTEN", &*address), ("SINKER", "retry")];
    let (_subject, mut stream) = Subject::start(&env).await;
    for value in ["ok", "slow", "poison bad"] {
        send(&mut stream, [request(value)]).await;
    }

    let page = get(format!("http://{address}/metrics")).await.unwrap();
    let value = |series: &str| -> f64 {
        let series = format!("udsink_call_duration_seconds_{series} ");
        let found = page.lines().find_map(|line| line.strip_prefix(&series));
        found.expect(&page).parse().unwrap()
    };
    assert_eq!(value(r#"count{sink="orders"}"#), 3.0);
    assert_eq!(value(r#"bucket{sink="orders",le="120"}"#), 3.0);
    // A slow machine only makes the calls longer.
    assert!(value(r#"sum{sink="orders"}"#) >= 0.03);
    assert!(value(r#"bucket{sink="orders",le="0.025"}"#) <= 2.0);
}

#[tokio::test]
async fn metrics_are_served_while_a_handler_blocks_the_runtime() {
    let address = free_address();
    let (subject, mut stream) = Subject::start(&[("METRICS_LISTEN", &address)]).await;
    let scrape = async {
        until("the handler", async || subject.log().contains("blocking")).await;
        get(format!("http://{address}/metrics")).await.unwrap()
    };
    tokio::select! {
        page = scrape => assert!(page.contains("udsink_info{"), "{page}"),
        _ = send(&mut stream, [request("block")]) => panic!("the handler did not block"),
    }
}

#[tokio::test]
async fn with_no_file_descriptor_left_the_listener_pauses_and_then_recovers() {
    let address = free_address();
    let (subject, mut stream) = Subject::start(&[("METRICS_LISTEN", &address)]).await;
    send(&mut stream, [request("exhaust")]).await;
    let start = Instant::now();
    let scrape = tokio::spawn(get(format!("http://{address}/metrics")));
    let warnings = || {
        subject
            .log()
            .matches("cannot accept a connection for metrics")
            .count()
    };
    until("two warnings", async || warnings() >= 2).await;
    send(&mut stream, [request("release")]).await;
    assert!(scrape.await.unwrap().unwrap().contains("udsink_info{"));
    // A slow machine only allows more.
    assert!(warnings() as u64 <= start.elapsed().as_secs() + 1);
}

#[tokio::test]
async fn silent_connections_are_closed_and_keep_no_scrape_out() {
    let address = free_address();
    let (_subject, _stream) = Subject::start(&[("METRICS_LISTEN", &address)]).await;
    let silent = [(); 100].map(|()| TcpStream::connect(&address).unwrap());
    let page = get(format!("http://{address}/metrics")).await.unwrap();
    assert!(page.contains("udsink_info{"));
    let is_closed = |mut socket: &TcpStream| {
        socket.set_nonblocking(true).unwrap();
        matches!(socket.read(&mut [0]), Ok(0))
    };
    assert!(silent[..68].iter().all(is_closed));
}

#[tokio::test]
async fn poison_is_shown_by_its_kind_and_a_spent_budget_with_its_remedy() {
    let address = free_address();
    let env = [
        ("METRICS_LISTEN", &*address),
        ("SINKER", "stdout"),
        ("UDSINK_DIVERT_LIMIT", "1"),
    ];
    let (subject, mut stream) = Subject::start(&env).await;
    let poison = (0..200).map(|n| request("\"s3cret\"").id(n.to_string()));
    send(&mut stream, poison).await;
    let page = get(format!("http://{address}/metrics")).await.unwrap();
    assert!(
        page.contains(r#"udsink_poison_total{action="fallback",kind="unexpected_json"}"#),
        "{page}"
    );
    assert!(
        page.contains(r#"udsink_divert_budget_spent{sink="Stdout"} 1"#),
        "{page}"
    );
    drop(stream);
    let log = subject.stop().await;
    assert!(log.contains("a best-effort branch missed"), "{log}");
    assert!(
        log.contains("UDSINK_DIVERT_LIMIT") && !(page + &log).contains("s3cret"),
        "{log}"
    );
}
