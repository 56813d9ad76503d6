//! The child process of the other tests: a sink that does what each value says.

use std::env;

use parking_lot::Mutex;
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use tokio::sync::mpsc::Receiver;
use udsink::convert::Convert;
use udsink::sinks::Stdout;
use udsink::{
    Batch, BoxError, Datum, FanOut, Grouping, Item, Poison, Response, Server, SinkRequest, Sinker,
    Worker, connector, convert,
};

/// Holds every file descriptor, from `exhaust` until `release`.
static FILES: Mutex<Vec<std::fs::File>> = Mutex::new(Vec::new());

/// Written as for the official SDK, which shows that telemetry needs no adapter.
struct DropIn;

#[udsink::async_trait]
impl Sinker for DropIn {
    async fn sink(&self, mut input: Receiver<SinkRequest>) -> Vec<Response> {
        let mut responses = Vec::new();
        while let Some(request) = input.recv().await {
            let id = request.id.clone();
            let datum = Datum::from(request);
            responses.push(match write(&datum) {
                Ok(()) if datum.value() == b"headers" => Response::serve(id, headers(&datum)),
                Ok(()) => Response::ok(id),
                Err(error) if error.is::<Poison>() => Response::fallback(id),
                Err(error) => Response::failure(id, error.to_string()),
            });
        }
        responses
    }
}

struct Writer;

impl Worker for Writer {
    async fn write(&mut self, datum: &Datum) -> Result<(), BoxError> {
        write(datum)
    }

    async fn flush(&mut self) -> Result<(), BoxError> {
        Ok(())
    }
}

fn write(datum: &Datum) -> Result<(), BoxError> {
    let _span = tracing::info_span!("write", id = datum.id()).entered();
    let text = str::from_utf8(datum.value())?;
    match text.split_once(' ').unwrap_or((text, "")) {
        ("fail", why) => return Err(why.into()),
        ("poison", why) => return Err(Poison::new(why.to_owned()).kind("age").into()),
        ("say", text) => {
            tracing::debug!("in detail");
            tracing::warn!(role = "mine", detail = %text, "{text}");
            metrics::histogram!("own_seconds").record(0.2);
        }
        ("counter", name) => metrics::counter!(name.to_owned()).increment(1),
        ("gauge", name) => metrics::gauge!(name.to_owned()).set(1),
        ("histogram", name) => metrics::histogram!(name.to_owned()).record(1),
        ("exhaust", _) => {
            let open = || std::fs::File::open("/dev/null").ok();
            let limit = getrlimit(Resource::Nofile);
            setrlimit(
                Resource::Nofile,
                Rlimit {
                    current: Some(64),
                    ..limit
                },
            )?;
            FILES.lock().extend(std::iter::from_fn(open));
        }
        ("slow", _) => std::thread::sleep(std::time::Duration::from_millis(30)),
        ("panic", _) => panic!("as asked"),
        ("release", _) => FILES.lock().clear(),
        ("block", _) => {
            tracing::warn!("blocking");
            loop {
                std::thread::park();
            }
        }
        _ => {}
    }
    Ok(())
}

fn headers(datum: &Datum) -> Vec<u8> {
    let headers = connector::trace_headers(datum);
    let values = ["traceparent", "tracestate"].map(|name| headers.get(name));
    let values = values.into_iter().flatten().map(|value| value.as_bytes());
    values.collect::<Vec<_>>().join(&b' ')
}

/// On one thread, where a flush that needed this runtime would never end.
#[tokio::test]
#[ignore = "the child process of the other tests"]
async fn main() -> Result<(), BoxError> {
    if env::var_os("UDSINK_SOCKET_DIR").is_none() {
        return Err("only the other tests start this".into());
    }
    let _telemetry = udsink::telemetry::init()?;
    if env::var_os("INIT_TWICE").is_some() {
        let _second = udsink::telemetry::init()?;
    }
    drop(tracing::info_span!("outside any batch"));

    let each = udsink::each(convert::bytes, async |item: Item<_>| write(&item.datum));
    let batch = udsink::batch(convert::bytes, async |batch: Batch<convert::Bytes>| {
        let results = batch.iter().map(|item| write(&item.datum));
        Ok(results.collect::<Vec<_>>())
    });
    let pool = udsink::pool(2, Grouping::RoundRobin, async |_| Ok(Writer));
    match env::var("SINKER").as_deref() {
        Ok("each") => Server::new(each.concurrency(4).no_retry()).start().await,
        Ok("retry") => {
            let sink = each.concurrency(4).name("orders");
            Server::new(sink).start().await
        }
        Ok("batch") => Server::new(batch.no_retry()).start().await,
        Ok("stdout") => {
            let print = || Stdout::new(convert::json::<u8>.map(|n| n.to_string()));
            Server::new(FanOut::new(print()).best_effort(print()))
                .start()
                .await
        }
        Ok("pool") => Server::new(pool.no_retry()).start().await,
        _ => Server::new(DropIn).start().await,
    }
}
