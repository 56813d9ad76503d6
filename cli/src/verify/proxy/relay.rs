//! One connection through the proxy. Its bytes pass unchanged, or not at all.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::{io, net::SocketAddr};

use http_body_util::BodyExt;
use hyper::{Request, Response, body::Incoming, header::RETRY_AFTER};
use hyper::{server::conn::http1, service::service_fn};
use hyper_util::rt::TokioIo;
use tokio::io::{AsyncReadExt, AsyncWriteExt, Interest};
use tokio::net::{TcpStream, tcp::ReadHalf, tcp::WriteHalf};

use super::switch::{State, Switch};
use crate::verify::fault::Fault;

const BUFFER: usize = 32 << 10;
const METHODS: [&str; 6] = ["POST ", "PUT ", "PATCH ", "DELETE ", "GET ", "HEAD "];

/// Why a relay ends before both sides have closed.
enum End {
    Cut,
    /// The request that is about to be read gets this status.
    Answer(u16),
    Silence,
}

impl From<io::Error> for End {
    fn from(_: io::Error) -> Self {
        Self::Cut
    }
}

struct Relay<'a> {
    switch: &'a Switch,
    /// Whether the sink has sent bytes since the destination's last reply.
    in_request: AtomicBool,
    /// Connections that open after the silence work.
    can_fall_silent: bool,
}

pub(super) async fn serve(mut sink: TcpStream, destination: SocketAddr, switch: Switch) {
    let relay = Relay {
        switch: &switch,
        in_request: AtomicBool::new(false),
        can_fall_silent: !switch.silence.borrow().has_begun,
    };
    let relayed = tokio::select! {
        biased;
        () = switch.until(State::is_refusing) => return,
        () = switch.until_silence(|silence| silence.has_begun), if relay.can_fall_silent => Err(End::Silence),
        relayed = relay.both_ways(&mut sink, destination) => relayed,
    };
    match relayed {
        Err(End::Answer(status)) => answer(sink, status).await,
        Err(End::Silence) => stay_silent(sink, relay.in_request.into_inner(), &switch).await,
        Err(End::Cut) | Ok(()) => {}
    }
}

impl Relay<'_> {
    async fn both_ways(&self, sink: &mut TcpStream, address: SocketAddr) -> Result<(), End> {
        let mut destination = TcpStream::connect(address).await?;
        sink.set_nodelay(true)?;
        destination.set_nodelay(true)?;
        let (from_sink, to_sink) = sink.split();
        let (from_destination, to_destination) = destination.split();
        tokio::try_join!(
            self.requests(from_sink, to_destination),
            self.replies(from_destination, to_sink)
        )?;
        Ok(())
    }

    async fn requests(&self, mut from: ReadHalf<'_>, mut to: WriteHalf<'_>) -> Result<(), End> {
        let mut buffer = vec![0; BUFFER];
        let mut start = [0; 8];
        // Peeking leaves a request whole for `answer`.
        while let length @ 1.. = from.peek(&mut start).await? {
            // The rest of a body may follow a reply, if the destination answers as it reads.
            let is_method = |method: &&str| start[..length].starts_with(method.as_bytes());
            let is_new = !self.in_request.swap(true, Relaxed) && METHODS.iter().any(is_method);
            let applies = |fault: Fault| match fault.status() {
                Some(_) => is_new,
                None if fault == Fault::Silence => self.can_fall_silent,
                None => fault != Fault::CutReply,
            };
            match self.switch.meet(applies) {
                None => {}
                Some(Fault::Stall) => {
                    let is_over = |state: &_| *state != State::Failing(Fault::Stall);
                    self.switch.until(is_over).await;
                    // Passing on what the sink has given up would hide a time-out that it took
                    // for success.
                    if from.ready(Interest::READABLE).await?.is_read_closed() {
                        return Err(End::Cut);
                    }
                }
                Some(Fault::Silence) => {
                    self.switch
                        .silence
                        .send_modify(|silence| silence.has_begun = true);
                    return Err(End::Silence);
                }
                Some(fault) => return Err(fault.status().map_or(End::Cut, End::Answer)),
            }
            let length = from.read(&mut buffer).await?;
            to.write_all(&buffer[..length]).await?;
        }
        Ok(to.shutdown().await?)
    }

    async fn replies(&self, mut from: ReadHalf<'_>, mut to: WriteHalf<'_>) -> Result<(), End> {
        let mut buffer = vec![0; BUFFER];
        loop {
            let bytes = match from.read(&mut buffer).await? {
                0 => return Ok(to.shutdown().await?),
                length => &buffer[..length],
            };
            // After `100 Continue` alone, the request goes on.
            let is_interim = bytes.starts_with(b"HTTP/1.1 100 ")
                && memchr::memmem::find(bytes, b"\r\n\r\n") == Some(bytes.len() - 4);
            if !is_interim
                && self.in_request.swap(false, Relaxed)
                && self.switch.meet(|fault| fault == Fault::CutReply).is_some()
            {
                return Err(End::Cut);
            }
            self.switch.count_reply();
            to.write_all(bytes).await?;
        }
    }
}

/// Discards all that the sink sends, and never answers or closes. The destination's side is closed
/// by now, so that no transaction of this connection keeps its locks.
async fn stay_silent(mut sink: TcpStream, in_request: bool, switch: &Switch) {
    if in_request || sink.read_u8().await.is_ok() {
        switch.count_unanswered(1);
        let _ = tokio::io::copy(&mut sink, &mut tokio::io::sink()).await;
        switch.count_unanswered(-1);
    }
    // The sink may have closed only its sending half, and be waiting for the reply.
    std::future::pending().await
}

/// Reads one whole request, answers it in the destination's place, and closes the connection.
async fn answer(sink: TcpStream, status: u16) {
    let service = service_fn(move |request: Request<Incoming>| async move {
        let mut body = request.into_body();
        while let Some(Ok(_)) = body.frame().await {}
        let mut response = Response::builder().status(status);
        if status == 429 {
            response = response.header(RETRY_AFTER, 1);
        }
        response.body("injected by udsink verify\n".to_owned())
    });
    let mut server = http1::Builder::new();
    server.keep_alive(false).half_close(true);
    // An error means that the sink has hung up.
    let _ = server.serve_connection(TokioIo::new(sink), service).await;
}
