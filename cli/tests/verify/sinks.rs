//! The sinks under test, sound and faulty. Each is this test program, started again.
//!
//! `VERIFY_SINK` names one. It stores in the file `out`, or at the address in `DESTINATION`.

use std::collections::HashSet;
use std::{env, fs, io, sync::Mutex};

use tokio::sync::mpsc::Receiver;
use udsink::sinks::{Files, Format};
use udsink::{Batch, Datum, Response, Server, SinkRequest, Sinker};

use crate::append::append;
use crate::client::{Client, post_and_hope, post_async};

pub(crate) const ARGS: [&str; 4] = ["--exact", "sinks::serve", "--ignored", "--nocapture"];

#[tokio::test]
#[ignore = "the sink that the other tests start"]
async fn serve() {
    let Ok(kind) = env::var("VERIFY_SINK") else {
        return;
    };
    append("pids", format!("{}\n", std::process::id()).as_bytes());
    if let Some(kind) = kind.strip_prefix("table:") {
        return crate::table::serve(kind.to_owned().leak()).await;
    }
    match kind.as_str() {
        "registry:diverts" => crate::registry::serve(true).await,
        "registry:waits" => crate::registry::serve(false).await,
        "files" => {
            let files = Files::single("out", Format::JsonLines).unwrap();
            Server::new(files).start().await.unwrap();
        }
        "on-the-defaults" | "no-timeout" => {
            let post = async |batch: Batch<Vec<u8>>| {
                let lines: Vec<_> = batch.values().cloned().collect();
                Ok(post_async(&env::var("DESTINATION")?, &lines.join(&b'\n')).await?)
            };
            let bytes = |datum: &Datum| Ok::<_, io::Error>(datum.value().to_vec());
            let mut sink = udsink::batch(bytes, post);
            if kind == "no-timeout" {
                sink = sink.no_timeout();
            }
            Server::new(sink).start().await.unwrap();
        }
        _ => {
            let (buffer, client) = Default::default();
            let sink = Sink {
                kind,
                buffer,
                client,
            };
            Server::new(sink).start().await.unwrap();
        }
    }
}

struct Sink {
    kind: String,
    buffer: Mutex<Vec<u8>>,
    client: Mutex<Client>,
}

impl Drop for Sink {
    fn drop(&mut self) {
        append("out", self.buffer.get_mut().unwrap());
    }
}

#[udsink::async_trait]
impl Sinker for Sink {
    async fn sink(&self, mut input: Receiver<SinkRequest>) -> Vec<Response> {
        let mut batch = Vec::new();
        while let Some(request) = input.recv().await {
            batch.push(request);
        }
        if self.kind == "hangs" {
            append("hanging", b"");
            std::future::pending::<()>().await;
        }
        let stored = self.store(&batch);
        let respond = |request: SinkRequest| match (self.kind.as_str(), &stored) {
            ("diverts", _) if request.value.starts_with(b"bad") => Response::fallback(request.id),
            ("gives-up" | "diverts-errors", Err(_)) => Response::fallback(request.id),
            ("nacks", Err(_)) => Response::nack(request.id, None),
            (_, Ok(())) => Response::ok(request.id),
            (_, Err(error)) => Response::failure(request.id, error.to_string()),
        };
        batch.into_iter().map(respond).collect()
    }
}

impl Sink {
    fn store(&self, batch: &[SinkRequest]) -> io::Result<()> {
        let line = |request: &SinkRequest| [&request.value[..], b"\n"].concat();
        let lines: Vec<u8> = batch.iter().flat_map(line).collect();
        let is_first = || fs::File::create_new("once").is_ok();
        let refuse = |why: &str| Err(io::Error::other(why.to_owned()));
        match self.kind.as_str() {
            "acks-early" => {
                let mut buffer = self.buffer.lock().unwrap();
                buffer.extend(lines);
                if buffer.len() >= 8 << 10 {
                    append("out", &std::mem::take(&mut *buffer));
                }
            }
            "http" | "any-status" | "swallows-errors" | "diverts-errors" => {
                match (self.post(&lines), &*self.kind) {
                    (Ok(200), _) | (Ok(_), "any-status") | (Err(_), "swallows-errors") => {}
                    (Ok(status), _) => return refuse(&status.to_string()),
                    (Err(error), _) => return Err(error),
                }
            }
            "writes-behind" => {
                std::thread::spawn(move || {
                    static ONE_AT_A_TIME: Mutex<()> = Mutex::new(());
                    let _turn = ONE_AT_A_TIME.lock();
                    while Client::default().post(&lines).is_err() {}
                });
            }
            "first-128" => append(
                "out",
                &Vec::from_iter(batch.iter().take(128).flat_map(line)),
            ),
            "lists-keys" => {
                for request in batch {
                    let keys = request.keys.concat();
                    let time = request.event_time;
                    let head = format!("{keys} {} ", time.timestamp_millis());
                    append("out", &[head.as_bytes(), &line(request)].concat());
                }
            }
            "hopes" => post_and_hope(&lines)?,
            "gives-up" if fs::read_to_string("pids")?.lines().count() > 1 => return refuse("no"),
            "repeats-at-its-stop" => {
                append("out", &lines);
                *self.buffer.lock().unwrap() = lines;
            }
            "describes" => {
                for request in batch {
                    let id = &request.id;
                    let keys = &request.keys;
                    let headers = &request.headers;
                    let value = request.value.escape_ascii();
                    let tries = request.retry_count();
                    let text = format!("{id} {keys:?} {headers:?} {value} {tries:?}\n");
                    append("out", text.as_bytes());
                }
                if is_first() {
                    return refuse("not yet");
                }
            }
            // It fails after it has stored, so the engine sends the batch again.
            "repeats" | "idempotent" => {
                let known = fs::read_to_string("ids").unwrap_or_default();
                let known: HashSet<_> = known.lines().collect();
                for request in batch {
                    if self.kind == "repeats" || !known.contains(request.id.as_str()) {
                        append("out", &line(request));
                        append("ids", format!("{}\n", request.id).as_bytes());
                    }
                }
                if is_first() {
                    return refuse("no reply");
                }
            }
            "stores-nothing" => append("out", b""),
            "breaks-down" if fs::exists("out")? => {
                eprintln!("the disk is \x1b[31mfull");
                return refuse("no <room> \x1b[31mleft");
            }
            "nacks" if is_first() => return refuse("not now"),
            "crashes" if is_first() => std::process::exit(3),
            _ => append("out", &lines),
        }
        Ok(())
    }

    /// Sends one request, and gives its status. It notes what came of it in the file `posts`.
    fn post(&self, body: &[u8]) -> io::Result<u16> {
        let reply = self.client.lock().unwrap().post(body);
        append("posts", format!("{reply:?}\n").as_bytes());
        Ok(reply?[9..12].parse().unwrap())
    }
}
