//! Who is let in, and what the hooks see.

use tokio::io::AsyncReadExt;
use tokio::net::TcpStream;
use tokio::sync::mpsc;
use udsink::Datum;
use udsink::sinks::StatusCode;

use crate::browser::{Browser, builder, listen, message, raise_descriptor_limit};
use crate::scratch::{keyed, store};

#[tokio::test]
async fn the_hooks_refuse_filter_and_count() {
    let (gone, mut counts) = mpsc::unbounded_channel();
    let builder = builder()
        .on_connect(|client| {
            assert!(client.peer_addr().ip().is_loopback());
            if client.header("Authorization").or(client.param("token")) != Some("yes") {
                return Err(StatusCode::FORBIDDEN);
            }
            let keys = client.params().filter(|param| param.0 == "key");
            let keys = Vec::from_iter(keys.map(|param| param.1.to_owned()));
            Ok(move |datum: &Datum| keys.contains(&datum.key_path()))
        })
        .on_disconnect(move |client| {
            let key = client.param("key").map(str::to_owned);
            let _ = gone.send((key, client.sent(), client.skipped(), client.missed()));
        });
    let sink = listen(builder).await;
    let refused = Browser::ask(&sink, "GET /events?token=no", &[]).await;
    assert_eq!(refused.reply().await, (403, "403 Forbidden\n".into()));

    let mut two = Browser::subscribe(&sink, "?token=yes&key=caf%C3%A9+1&key=c").await;
    let mut one = Browser::ask(&sink, "GET /events?key=b", &["authorization: yes"]).await;
    store(&sink, ["café 1", "b", "c"].map(|key| keyed(&[key], key))).await;
    assert_eq!(
        [two.next().await, two.next().await],
        [message("café 1"), message("c")]
    );
    assert_eq!(one.next().await, message("b"));
    drop(two);
    assert_eq!(counts.recv().await, Some((Some("café 1".into()), 2, 1, 0)));
    drop(one);
    assert_eq!(counts.recv().await, Some((Some("b".into()), 1, 2, 0)));
}

#[tokio::test]
async fn a_panic_in_a_hook_or_a_filter_harms_nothing_else() {
    let builder = builder()
        .on_disconnect(|_| panic!("gone"))
        .on_connect(|client| {
            assert!(client.param("panic").is_none());
            Ok(|datum: &Datum| datum.value()[0] > 0)
        });
    let sink = listen(builder).await;
    assert_eq!(
        Browser::ask(&sink, "GET /events?panic", &[]).await.status,
        500
    );
    drop(Browser::subscribe(&sink, "").await);
    let mut browser = Browser::subscribe(&sink, "").await;
    store(&sink, ["", "next"]).await;
    assert_eq!(browser.next().await, message("next"));
}

#[tokio::test]
async fn a_bad_parameter_gets_a_400_that_names_it() {
    let sink = listen(builder()).await;
    for (name, most) in [
        ("sample", 86_400),
        ("sampleMSec", 86_400_000),
        ("heartbeatSec", 86_400),
    ] {
        let (over, twice) = ((most + 1).to_string(), format!("1&{name}=1"));
        for value in [
            "",
            "0",
            "-1",
            "1.5",
            "soon",
            "99999999999999999999",
            &over,
            &twice,
        ] {
            let browser = Browser::ask(&sink, &format!("GET /events?{name}={value}"), &[]).await;
            assert_eq!(browser.status, 400, "{name}={value}");
            let text = format!("{name} must be one whole number, from 1 to {most}\n");
            assert_eq!(browser.reply().await.1, text);
        }
        Browser::subscribe(&sink, &format!("?{name}={most}")).await;
    }
    let both = Browser::ask(&sink, "GET /events?sample=1&sampleMSec=1", &[]).await;
    assert_eq!(both.status, 400);
}

#[tokio::test]
async fn a_thousand_clients_are_served_and_the_next_waits_for_a_slot() {
    raise_descriptor_limit();
    let (gone, mut departures) = mpsc::unbounded_channel();
    let sink = listen(builder().on_disconnect(move |_| _ = gone.send(()))).await;
    let mut browsers = Vec::new();
    for _ in 0..1000 {
        browsers.push(Browser::subscribe(&sink, "").await);
    }
    let refused = Browser::ask(&sink, "GET /events", &[]).await;
    assert_eq!(
        refused.reply().await,
        (503, "there are too many clients\n".into())
    );
    store(&sink, (0..20).map(|n| n.to_string())).await;
    for browser in &mut browsers {
        for n in 0..20 {
            assert_eq!(browser.next().await, message(n));
        }
    }
    browsers.pop();
    departures.recv().await;
    Browser::subscribe(&sink, "").await;
}

#[tokio::test]
async fn the_cap_can_be_set() {
    let sink = listen(builder().max_clients(1)).await;
    let _first = Browser::subscribe(&sink, "").await;
    assert_eq!(Browser::ask(&sink, "GET /events", &[]).await.status, 503);
}

#[tokio::test(start_paused = true)]
async fn a_connection_that_asks_nothing_is_closed() {
    let sink = listen(builder()).await;
    let mut socket = TcpStream::connect(sink.local_addr()).await.unwrap();
    assert_eq!(socket.read_to_end(&mut Vec::new()).await.unwrap(), 0);
}

#[tokio::test]
async fn cors_is_opt_in() {
    let origin = "https://a.example";
    for (allowed, is_allowed) in [
        (&[][..], false),
        (&["https://b.example"], false),
        (&["https://b.example", "https://a.example/"], true),
        (&["*"], true),
    ] {
        let sink = listen(
            allowed
                .iter()
                .fold(builder(), |all, &one| all.allow_origin(one)),
        )
        .await;
        let headers = [
            &*format!("Origin: {origin}"),
            "Access-Control-Request-Headers: last-event-id",
        ];
        for request in ["GET /events", "OPTIONS /events"] {
            let head = Browser::ask(&sink, request, &headers).await.head;
            let granted = head
                .lines()
                .find_map(|line| line.strip_prefix("access-control-allow-origin: "));
            assert_eq!(
                granted,
                is_allowed.then_some(origin),
                "{allowed:?} {request}"
            );
        }
    }
}

#[tokio::test]
async fn a_page_is_served_if_there_is_one() {
    let sink = listen(builder().page("<p>Hi")).await;
    let page = Browser::ask(&sink, "GET /", &[]).await;
    assert!(page.head.contains("content-type: text/html; charset=utf-8"));
    assert_eq!(page.reply().await, (200, "<p>Hi".into()));
    let sink = listen(builder()).await;
    let none = Browser::ask(&sink, "GET /", &[]).await;
    assert_eq!(
        none.reply().await,
        (404, "the stream is at /events\n".into())
    );
}

#[tokio::test]
async fn an_address_that_cannot_be_had_is_named() {
    let sink = listen(builder()).await;
    let address = sink.local_addr();
    let error = builder().listen(address).await.unwrap_err().to_string();
    assert!(error.starts_with(&format!(
        "cannot listen on {address}: Address already in use"
    )));
    assert_eq!(
        builder().listen("8080").await.unwrap_err().to_string(),
        "cannot listen on \"8080\": give a host and a port, like 127.0.0.1:8080"
    );
}

#[tokio::test]
async fn on_loopback_a_foreign_host_gets_neither_the_stream_nor_the_page() {
    let sink = listen(builder().page("hello").allow_host("events.example")).await;
    let own = [
        "localhost",
        "LOCALHOST.:9000",
        "127.0.0.1:80",
        "[::1]:8080",
        "Events.Example:443",
    ];
    let foreign = [
        "other.example",
        "localhost.example",
        "127.0.0.1.example",
        "192.0.2.1",
        "",
    ];
    for (hosts, status) in [(own, 200), (foreign, 403)] {
        for host in hosts {
            for request in ["GET /events", "GET /"] {
                let browser = Browser::ask(&sink, request, &[&format!("Host: {host}")]).await;
                assert_eq!(browser.status, status, "{request} for {host:?}");
            }
        }
    }
}
