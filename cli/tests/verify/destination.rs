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

fn serve(mut socket: &TcpStream, mut out: &File) -> io::Result<()> {
    let mut input = BufReader::new(socket);
    loop {
        let mut head = String::new();
        while !head.ends_with("\r\n\r\n") {
            if input.read_line(&mut head)? == 0 {
                return Ok(());
            }
        }
        let head = head.to_lowercase();
        let length = (head.lines()).find_map(|line| line.strip_prefix("content-length: "));
        let mut body = vec![0; length.expect("the body has a length").parse().unwrap()];
        input.read_exact(&mut body)?;
        out.write_all(&[&body[..], b"\n"].concat())?;

        // Elasticsearch's answer: one item for each pair of an action and a document.
        let documents = body.trim_ascii().split(|&byte| byte == b'\n').count() / 2;
        let items = vec![json!({"index": {"status": 201}}); documents];
        let reply = json!({"errors": false, "items": items}).to_string();
        let reply = format!(
            "HTTP/1.1 200 OK\r\ncontent-length: {}\r\n\r\n{reply}",
            reply.len()
        );
        socket.write_all(reply.as_bytes())?;
        if head.contains("connection: close") {
            return Ok(());
        }
    }
}
