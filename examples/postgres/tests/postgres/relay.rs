use std::io::{Read, Write};
use std::net::{Shutdown, TcpListener, TcpStream};
use std::sync::Arc;
use std::sync::atomic::{AtomicU16, Ordering::SeqCst};
use std::thread;

/// An address that can be pointed at another server, as a Service or a DNS name can. Connections
/// that are open stay where they are.
pub struct Relay {
    pub port: u16,
    target: Arc<AtomicU16>,
    silent: Arc<AtomicU16>,
}

impl Relay {
    pub fn to(port: u16) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let relay = Self {
            port: listener.local_addr().unwrap().port(),
            target: Arc::new(port.into()),
            silent: Arc::default(),
        };
        let (target, silent) = (relay.target.clone(), relay.silent.clone());
        thread::spawn(move || {
            for client in listener.incoming().flatten() {
                let port = target.load(SeqCst);
                let server = TcpStream::connect(("127.0.0.1", port)).unwrap();
                for (from, to) in [(&client, &server), (&server, &client)] {
                    to.set_nodelay(true).unwrap();
                    let (from, to) = (from.try_clone().unwrap(), to.try_clone().unwrap());
                    let silent = silent.clone();
                    thread::spawn(move || copy(from, to, || silent.load(SeqCst) == port));
                }
            }
        });
        relay
    }

    pub fn point_to(&self, port: u16) {
        self.target.store(port, SeqCst);
    }

    /// Loses all that passes to and from that server, and closes nothing.
    pub fn silence(&self, port: u16) {
        self.silent.store(port, SeqCst);
    }
}

fn copy(mut from: TcpStream, mut to: TcpStream, is_silent: impl Fn() -> bool) {
    let mut buffer = [0; 16 << 10];
    while let Ok(len @ 1..) = from.read(&mut buffer) {
        if !is_silent() && to.write_all(&buffer[..len]).is_err() {
            break;
        }
    }
    if !is_silent() {
        let _ = to.shutdown(Shutdown::Both);
    }
}
