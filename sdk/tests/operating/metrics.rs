use udsink::testing::request;

use crate::subject::{POD, Subject, free_address, send};

pub(crate) async fn get(url: String) -> reqwest::Result<String> {
    let client = reqwest::Client::builder().no_proxy().build()?;
    client.get(url).send().await?.text().await
}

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
