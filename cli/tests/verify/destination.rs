//! An HTTP server that appends each request's body to a file before it answers 200.

use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::{SocketAddr, TcpListener, TcpStream};
use std::{fs::File, path::Path, sync::Arc, thread};

use serde_json::json;

/// Serves until the test program ends.
pub(crate) fn start(out: &Path) -> SocketAddr {
    let out = Arc::new(File::options().create(true).append(true).open(out).unwrap());
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = listener.local_addr().unwrap();
    thread::spawn(move || {
        for socket in listener.incoming().flatten() {
            let out = out.clone();
            thread::spawn(move || serve(&socket, &out));
        }
    });
    address
}

/// Keeps the connection, and sends each reply in chunks.
fn serve(mut socket: &TcpStream, mut out: &File) -> io::Result<()> {
    socket.set_nodelay(true)?;
    let mut input = BufReader::new(socket);
    loop {
        let head = read_head(&mut input)?;
        if head.contains("expect: 100-continue") {
            socket.write_all(b"HTTP/1.1 100 Continue\r\n\r\n")?;
        }
        let body = read_body(&mut input, &head)?;
        out.write_all(&[&body[..], b"\n"].concat())?;

        // Elasticsearch's answer: one item for each pair of an action and a document.
        let documents = body.trim_ascii().split(|&byte| byte == b'\n').count() / 2;
        let items = vec![json!({"index": {"status": 201}}); documents];
        let reply = json!({"errors": false, "items": items}).to_string();
        socket.write_all(b"HTTP/1.1 200 OK\r\ntransfer-encoding: chunked\r\n\r\n")?;
        socket.write_all(&[chunk(reply.as_bytes()), chunk(b"")].concat())?;
    }
}

pub(crate) fn chunk(bytes: &[u8]) -> Vec<u8> {
    [format!("{:x}\r\n", bytes.len()).as_bytes(), bytes, b"\r\n"].concat()
}

/// In lower case.
pub(crate) fn read_head(input: &mut impl BufRead) -> io::Result<String> {
    let mut head = String::new();
    while !head.ends_with("\r\n\r\n") {
        head += &read_line(input)?;
    }
    Ok(head.to_lowercase())
}

pub(crate) fn read_body(input: &mut impl BufRead, head: &str) -> io::Result<Vec<u8>> {
    if let Some(length) = head
        .lines()
        .find_map(|line| line.strip_prefix("content-length: "))
    {
        return read_bytes(input, length.parse().unwrap());
    }
    let mut body = Vec::new();
    loop {
        let length = usize::from_str_radix(read_line(input)?.trim(), 16).unwrap();
        body.extend(&read_bytes(input, length + 2)?[..length]);
        if length == 0 {
            return Ok(body);
        }
    }
}

fn read_line(input: &mut impl BufRead) -> io::Result<String> {
    let mut line = String::new();
    input.read_line(&mut line)?;
    if line.ends_with('\n') {
        Ok(line)
    } else {
        Err(io::ErrorKind::UnexpectedEof.into())
    }
}

fn read_bytes(input: &mut impl Read, length: usize) -> io::Result<Vec<u8>> {
    let mut bytes = vec![0; length];
    input.read_exact(&mut bytes)?;
    Ok(bytes)
}
