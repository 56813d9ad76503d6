//! A client that reads server-sent events as the HTML standard says.

use std::collections::VecDeque;
use std::net::SocketAddr;

use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::net::TcpStream;
use tokio::sync::mpsc;
use tokio::time::pause;
use udsink::convert;
use udsink::sinks::{Sse, SseBuilder};

pub(crate) fn builder() -> SseBuilder {
    Sse::builder(convert::bytes)
}

pub(crate) async fn listen(builder: SseBuilder) -> Sse {
    builder.listen("127.0.0.1:0").await.unwrap()
}

/// Until the result is dropped, time moves only by `advance`: a blocking task keeps tokio from
/// skipping ahead while it waits for a socket.
pub(crate) fn stop_time() -> impl Drop {
    pause();
    let (running, mut stopped) = mpsc::channel::<()>(1);
    tokio::task::spawn_blocking(move || stopped.blocking_recv());
    Box::new(running)
}

pub(crate) fn raise_descriptor_limit() {
    let limit = getrlimit(Resource::Nofile);
    let current = limit.current.map(|files| files.max(8192));
    setrlimit(Resource::Nofile, Rlimit { current, ..limit }).unwrap();
}

pub(crate) struct Browser {
    socket: BufReader<TcpStream>,
    lines: VecDeque<String>,
    pub(crate) status: u16,
    pub(crate) head: String,
    pub(crate) last_id: String,
}

#[derive(Debug, PartialEq)]
pub(crate) enum Heard {
    Message(String),
    Missed(String),
    Comment(String),
}

pub(crate) fn message(data: impl ToString) -> Option<Heard> {
    Some(Heard::Message(data.to_string()))
}

impl Browser {
    pub(crate) async fn ask(sink: &Sse, request: &str, headers: &[&str]) -> Self {
        Self::ask_at(sink.local_addr(), request, headers).await
    }

    pub(crate) async fn ask_at(address: SocketAddr, request: &str, headers: &[&str]) -> Self {
        let mut socket = BufReader::new(TcpStream::connect(address).await.unwrap());
        let headers = String::from_iter(headers.iter().flat_map(|&header| [header, "\r\n"]));
        let host = if headers.contains("Host:") {
            ""
        } else {
            "Host: localhost\r\n"
        };
        let request = format!("{request} HTTP/1.1\r\n{host}{headers}\r\n");
        socket.write_all(request.as_bytes()).await.unwrap();
        let mut head = String::new();
        while socket.read_line(&mut head).await.unwrap() > 2 {}
        Self {
            socket,
            lines: VecDeque::new(),
            status: head[9..12].parse().unwrap(),
            head,
            last_id: String::new(),
        }
    }

    pub(crate) async fn subscribe(sink: &Sse, query: &str) -> Self {
        let mut browser = Self::ask(sink, &format!("GET /events{query}"), &[]).await;
        assert_eq!(
            browser.hear().await,
            Some(Heard::Comment("connected".into()))
        );
        browser
    }

    pub(crate) async fn resume(sink: &Sse, id: &str) -> Self {
        Self::ask(sink, "GET /events", &[&format!("Last-Event-ID: {id}")]).await
    }

    pub(crate) async fn reply(mut self) -> (u16, String) {
        let mut body = String::new();
        self.socket.read_to_string(&mut body).await.unwrap();
        (self.status, body)
    }

    /// For reading on when the runtime has gone.
    pub(crate) fn into_std(self) -> std::net::TcpStream {
        let socket = self.socket.into_inner().into_std().unwrap();
        socket.set_nonblocking(false).unwrap();
        socket
    }

    /// The next event, or nothing at the end of the stream.
    pub(crate) async fn next(&mut self) -> Option<Heard> {
        loop {
            match self.hear().await? {
                Heard::Comment(_) => {}
                event => return Some(event),
            }
        }
    }

    /// The next event or comment.
    pub(crate) async fn hear(&mut self) -> Option<Heard> {
        let (mut kind, mut data) = (Heard::Message as fn(_) -> _, Vec::new());
        loop {
            let line = self.line().await?;
            match line.split_once(": ") {
                Some(("data", text)) => data.push(text.to_owned()),
                Some(("id", id)) => self.last_id = id.to_owned(),
                Some(("event", "missed")) => kind = Heard::Missed,
                Some(("", text)) => (kind, data) = (Heard::Comment, vec![text.to_owned()]),
                _ if line.is_empty() => return Some(kind(data.join("\n"))),
                _ => panic!("an unexpected line: {line:?}"),
            }
        }
    }

    async fn line(&mut self) -> Option<String> {
        if self.lines.is_empty() {
            let mut text = String::new();
            self.socket.read_line(&mut text).await.unwrap();
            let lines = text.lines().flat_map(|line| line.split('\r'));
            self.lines.extend(lines.map(str::to_owned));
        }
        self.lines.pop_front()
    }
}
