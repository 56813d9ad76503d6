use std::collections::HashSet;
use std::future::pending;
use std::time::Duration;

use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpListener, TcpSocket, TcpStream};
use udsink::ResponseType::{Failure, FallBack, Success};
use udsink::sinks::Http;
use udsink::testing::{request, send};
use udsink_testkit::Mock;

use crate::support::{post_once, singly, status};

const OK: &str = "HTTP/1.1 200 OK\r\nContent-Length: 0\r\n\r\n";

async fn listen() -> (TcpListener, Http) {
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let http = Http::new(format!("http://{}/", listener.local_addr().unwrap()));
    (listener, http)
}

/// Reads a request whose body is `{}`.
async fn answer(stream: &mut TcpStream, reply: &str) {
    let mut request = Vec::new();
    while !request.ends_with(b"\r\n\r\n{}") {
        request.push(stream.read_u8().await.unwrap());
    }
    stream.write_all(reply.as_bytes()).await.unwrap();
}

/// Vector dropped events when the connection was refused, and Fluent Bit did not come back after
/// the server's restart.
#[tokio::test]
async fn a_server_that_starts_late_gets_the_message() {
    let socket = TcpSocket::new_v4().unwrap();
    socket.bind(([127, 0, 0, 1], 0).into()).unwrap();
    let (tries, mut tried) = tokio::sync::mpsc::unbounded_channel();
    let http = Http::new(format!("http://{}/", socket.local_addr().unwrap()));
    let sink =
        singly(http.authorize(async move |_| Ok(tries.send(()).map(|()| Default::default())?)));
    let server = async {
        for _ in 0..3 {
            tried.recv().await;
        }
        let listener = socket.listen(1).unwrap();
        answer(&mut listener.accept().await.unwrap().0, OK).await;
    };
    assert_eq!(
        tokio::join!(send(&sink, ["{}"]), server).0.types(),
        [Success]
    );
}

/// Fluent Bit lost chunks on a kept connection that the server had given up.
#[tokio::test]
async fn a_kept_connection_that_is_cut_or_garbled_costs_nothing() {
    for last_words in ["", "HTTP/1.1 2", "SSH-2.0-OpenSSH\r\n"] {
        let (listener, http) = listen().await;
        let sink = singly(http);
        let server = async {
            let mut kept = listener.accept().await.unwrap().0;
            answer(&mut kept, OK).await;
            answer(&mut kept, last_words).await;
            drop(kept);
            answer(&mut listener.accept().await.unwrap().0, OK).await;
        };
        let in_turn = [request("{}").keys(["k"]), request("{}").keys(["k"])];
        assert_eq!(
            tokio::join!(send(&sink, in_turn), server).0.types(),
            [Success; 2]
        );
    }
}

/// Fluent Bit's users ran out of ports, because a reply's body kept its connection from being used again.
#[tokio::test]
async fn one_connection_serves_request_after_request() {
    let server = Mock::start(async |post| (status([200, 400][post.index % 2]), "x".repeat(20_000)));
    let sink = singly(Http::new(server.url("/")));
    send(&sink, (0..20).map(|_| request("{}").keys(["k"]))).await;
    let received = server.received();
    let connections: HashSet<_> = received.iter().map(|post| post.peer).collect();
    assert_eq!((received.len(), connections.len()), (20, 1));
}

#[tokio::test]
async fn a_silent_server_times_out() {
    let server = Mock::start(|_| pending::<()>());
    let outcome = post_once(Http::new(server.url("/")).timeout(Duration::from_millis(50))).await;
    assert!(outcome.error().unwrap().contains("50ms"), "{outcome:?}");
}

#[tokio::test]
async fn a_server_may_take_almost_30_seconds() {
    let (listener, http) = listen().await;
    let server = async {
        let mut stream = listener.accept().await.unwrap().0;
        answer(&mut stream, "").await;
        tokio::time::pause();
        tokio::time::sleep(Duration::from_secs(25)).await;
        tokio::time::resume();
        stream.write_all(OK.as_bytes()).await.unwrap();
        drop(listener);
    };
    let sink = singly(http);
    let (outcomes, ()) = tokio::join!(send(&sink, ["{}"]), server);
    assert_eq!(outcomes.types(), [Success]);
}

/// A firewall that forgets its connections silences all of them at once.
#[tokio::test]
async fn after_a_time_out_no_old_connection_is_tried() {
    let both = std::sync::Arc::new(tokio::sync::Barrier::new(2));
    let server = Mock::start(async move |post| match post.index {
        0 | 1 => _ = both.wait().await,
        2 => pending().await,
        _ => (),
    });
    let sink = singly(Http::new(server.url("/")).timeout(Duration::from_secs(4)));
    assert_eq!(send(&sink, ["1", "2"]).await.types(), [Success; 2]);
    assert_eq!(send(&sink, ["3"]).await.types(), [Success]);
    let peers = Vec::from_iter(server.received().iter().map(|post| post.peer));
    assert!(!peers[..2].contains(&peers[3]), "{peers:?}");
}

/// Linux ignores a connection to a listener whose queue is full, as a dead host does.
#[cfg(target_os = "linux")]
#[tokio::test]
async fn an_address_that_never_accepts_does_not_use_up_the_call() {
    let socket = TcpSocket::new_v4().unwrap();
    socket.bind(([127, 0, 0, 1], 0).into()).unwrap();
    let listener = socket.listen(0).unwrap();
    let address = listener.local_addr().unwrap();
    let _queued = TcpStream::connect(address).await.unwrap();
    tokio::time::pause();
    let outcome = post_once(Http::new(format!("http://{address}/"))).await;
    let error = outcome.error().unwrap();
    assert!(error.ends_with("no connection within 10s"), "{error}");
}

#[tokio::test]
async fn a_body_that_breaks_off_or_stalls_matters_only_if_it_could_report_a_refusal() {
    let check = async |status: &str, start: &str, expected, stalls: bool| {
        let (listener, http) = listen().await;
        let server = async {
            let mut stream = listener.accept().await.unwrap().0;
            let reply = format!("HTTP/1.1 {status}\r\nContent-Length: 99\r\n\r\n{start}");
            answer(&mut stream, &reply).await;
            stalls.then_some(stream)
        };
        let (outcome, _open) = tokio::join!(post_once(http), server);
        assert_eq!(outcome.response_type(), expected, "{status} {start}");
    };
    tokio::join!(
        check("200 OK", "{", Failure, false),
        check("200 OK", "", Failure, false),
        check("200 OK", "thanks", Success, false),
        check("200 OK", "thanks", Success, true),
        check("400 Bad Request", "{", FallBack, false),
        check("400 Bad Request", "{", FallBack, true),
    );
}
