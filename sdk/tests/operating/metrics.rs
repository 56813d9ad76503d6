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
