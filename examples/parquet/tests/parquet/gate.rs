use std::io::{self, Read, Write};
use std::net::{Shutdown, TcpListener, TcpStream};
use std::sync::Arc;
use std::sync::atomic::{AtomicI64, Ordering::SeqCst};
use std::{thread, time::Duration};

/// A proxy that lets so many bytes through to a server, which holds an upload at a known point.
pub struct Gate {
    pub port: u16,
    allowance: Arc<AtomicI64>,
}

impl Gate {
    pub fn before(port: u16) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let gate = Self {
            port: listener.local_addr().unwrap().port(),
            allowance: Arc::new(i64::MAX.into()),
        };
        let allowance = gate.allowance.clone();
        thread::spawn(move || {
            for client in listener.incoming().flatten() {
                let Ok(server) = TcpStream::connect(("127.0.0.1", port)) else {
                    continue;
                };
                let mut replies = server.try_clone().unwrap();
                let mut back = client.try_clone().unwrap();
                thread::spawn(move || {
                    let _ = io::copy(&mut replies, &mut back);
                    back.shutdown(Shutdown::Both)
                });
                let allowance = allowance.clone();
                thread::spawn(move || meter(client, server, &allowance));
            }
        });
        gate
    }

    pub fn allow(&self, bytes: i64) {
        self.allowance.store(bytes, SeqCst);
    }

    pub fn wait_until_shut(&self) {
        udsink_testkit::wait_for("an upload", || {
            (self.allowance.load(SeqCst) <= 0).then_some(())
        });
    }
}

fn meter(mut client: TcpStream, mut server: TcpStream, allowance: &AtomicI64) -> io::Result<()> {
    let mut buffer = [0; 64 << 10];
    while let Ok(len @ 1..) = client.read(&mut buffer) {
        while allowance.fetch_sub(len as i64, SeqCst) <= 0 {
            thread::sleep(Duration::from_millis(20));
        }
        server.write_all(&buffer[..len])?;
    }
    server.shutdown(Shutdown::Both)
}
