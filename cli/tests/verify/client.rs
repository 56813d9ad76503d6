//! The HTTP client of the sinks under test.

use std::io::{self, BufReader, Write};
use std::{env, net::TcpStream, time::Duration};

use tokio::io::{AsyncReadExt, AsyncWriteExt};

use crate::destination::{chunk, read_body, read_head};

/// It keeps its connection, waits for `100 Continue`, and sends the body in chunks: all that makes
/// it hard for a proxy to tell where a request starts. It has no time-out unless `TIME_OUT_MS` is set.
#[derive(Default)]
pub(crate) struct Client(Option<BufReader<TcpStream>>);

impl Client {
    /// Posts to the address in `DESTINATION`, and gives the head of the reply, in lower case.
    pub(crate) fn post(&mut self, body: &[u8]) -> io::Result<String> {
        let mut socket = self.0.take().map_or_else(connect, Ok)?;
        let head = "POST / HTTP/1.1\r\ntransfer-encoding: chunked\r\nexpect: 100-continue\r\n\r\n";
        socket.get_mut().write_all(head.as_bytes())?;
        assert!(read_head(&mut socket)?.starts_with("http/1.1 100 "));
        for piece in body.chunks(body.len() / 2).chain([&[][..]]) {
            socket.get_mut().write_all(&chunk(piece))?;
        }
        let head = read_head(&mut socket)?;
        read_body(&mut socket, &head)?;
        self.0 = (!head.contains("connection: close")).then_some(socket);
        Ok(head)
    }
}

fn connect() -> io::Result<BufReader<TcpStream>> {
    let socket = TcpStream::connect(env::var("DESTINATION").unwrap())?;
    socket.set_nodelay(true)?;
    let time_out = env::var("TIME_OUT_MS").ok();
    socket.set_read_timeout(time_out.map(|ms| Duration::from_millis(ms.parse().unwrap())))?;
    Ok(BufReader::new(socket))
}

/// Sends a whole request on a new connection, and takes a reply that is late for a good one.
pub(crate) fn post_and_hope(body: &[u8]) -> io::Result<()> {
    let mut socket = connect()?;
    let head = format!("POST / HTTP/1.1\r\ncontent-length: {}\r\n\r\n", body.len());
    socket
        .get_mut()
        .write_all(&[head.as_bytes(), body].concat())?;
    socket
        .get_ref()
        .set_read_timeout(Some(Duration::from_millis(100)))?;
    match read_head(&mut socket) {
        Err(error) if error.kind() != io::ErrorKind::WouldBlock => Err(error),
        _ => Ok(()),
    }
}

/// Sends a whole request on a new connection. It has no time-out, but it can be cancelled.
pub(crate) async fn post_async(address: &str, body: &[u8]) -> io::Result<()> {
    let mut socket = tokio::net::TcpStream::connect(address).await?;
    let head = format!("POST / HTTP/1.1\r\ncontent-length: {}\r\n\r\n", body.len());
    socket.write_all(&[head.as_bytes(), body].concat()).await?;
    let mut status = [0; 12];
    socket.read_exact(&mut status).await?;
    match &status {
        b"HTTP/1.1 200" => Ok(()),
        _ => Err(io::Error::other(status.escape_ascii().to_string())),
    }
}
