//! One sink under load, once.

use std::cell::{Cell, RefCell};
use std::path::Path;
use std::time::{Duration, Instant, SystemTime};

use futures_util::future::{join_all, try_join_all};
use hdrhistogram::Histogram;
use prost::Message;
use udsink_proto::Role;
use udsink_proto::engine::{Connection, Stream, align};
use udsink_proto::sink::v1::{SinkResponse, Status, sink_response};

use super::{args::Args, frames::Frames, messages::Messages, report::Figures, usage};
use crate::peer::{self, NOTE_AFTER, Output, Peer, Target};
use crate::{error::Failed, terminal};

pub(super) async fn run(
    target: &Target,
    socket_dir: Option<&Path>,
    args: &Args,
    messages: &Messages,
) -> anyhow::Result<Figures> {
    let mut peer = Peer::start(target, Role::Primary, socket_dir, Output::Hidden).await?;
    peer.up().await?;
    let figures = match measure(&peer, args, messages).await {
        Ok(figures) => figures,
        Err(error) => {
            let error = match error.downcast() {
                Ok(breach) => peer.explain(breach).await.into(),
                Err(error) => error,
            };
            peer.stop().await;
            return Err(error);
        }
    };
    if let Some(trouble) = peer.stop().await {
        terminal::note(trouble);
    }
    Ok(figures)
}

async fn measure(peer: &Peer, args: &Args, messages: &Messages) -> anyhow::Result<Figures> {
    let pid = peer.endpoint().pid().await;
    let mut streams = Vec::new();
    for _ in 0..args.load.streams {
        // The engine has a connection for each partition.
        let connection = Connection::open(peer.endpoint().socket()).await?;
        streams.push(LoadStream {
            stream: peer::shake_hands(&connection, Role::Primary).await?,
            frames: Frames::new(messages),
            spare: Frames::new(messages),
            messages,
        });
    }
    let cpu_times = || [pid, Some(std::process::id())].map(|pid| usage::cpu_time(pid?));

    load(&mut streams, args.warm_up).await?;
    let (before, start) = (cpu_times(), Instant::now());
    let latencies = load(&mut streams, args.duration).await?;
    let (seconds, after) = (start.elapsed().as_secs_f64(), cpu_times());

    let peak_memory = pid.and_then(usage::peak_memory);
    join_all(streams.iter_mut().map(|load| peer::close(&mut load.stream))).await;

    let batches = latencies.len() as f64;
    let sent = batches * f64::from(args.load.batch_size);
    let cpu = |of: usize| Some(after[of]?.checked_sub(before[of]?)?.as_secs_f64() * 1e6 / sent);
    Ok(Figures {
        messages_per_second: sent / seconds,
        megabytes_per_second: batches * messages.value_bytes() as f64 / 1e6 / seconds,
        latency_p50_us: latencies.value_at_quantile(0.5) as f64 / 1e3,
        latency_p99_us: latencies.value_at_quantile(0.99) as f64 / 1e3,
        cpu_us_per_message: cpu(0),
        peak_memory_bytes: peak_memory.map(|bytes| bytes as f64),
        driver_cpu_us_per_message: cpu(1),
    })
}

/// Keeps every stream busy for `duration`, and at least for one batch. Returns the batches'
/// latencies, in nanoseconds.
async fn load(
    streams: &mut [LoadStream<'_>],
    duration: Duration,
) -> anyhow::Result<Histogram<u64>> {
    let latencies = RefCell::new(Histogram::new(3)?);
    // A batch takes over a microsecond, so no later round or run counts through the same numbers.
    let serial = Cell::new(since_1970().as_micros() as u64);
    let end = Instant::now() + duration;
    let work = try_join_all(streams.iter_mut().map(async |stream| {
        let fresh = || serial.replace(serial.get() + 1);
        stream.prepare(fresh());
        loop {
            let latency = stream.exchange(fresh()).await?;
            latencies.borrow_mut().record(latency.as_nanos() as u64)?;
            if Instant::now() >= end {
                return anyhow::Ok(());
            }
        }
    }));
    let late = || "still waiting for the sink to answer a batch";
    terminal::note_if_slow(duration + NOTE_AFTER, work, late).await?;
    Ok(latencies.into_inner())
}

fn since_1970() -> Duration {
    SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default()
}

struct LoadStream<'a> {
    messages: &'a Messages,
    stream: Stream,
    frames: Frames,
    /// The next batch, which is made ready while the sink works on this one.
    spare: Frames,
}

impl LoadStream<'_> {
    fn prepare(&mut self, serial: u64) {
        self.spare
            .renew(&self.frames, serial, since_1970().as_secs());
    }

    async fn exchange(&mut self, serial: u64) -> anyhow::Result<Duration> {
        std::mem::swap(&mut self.frames, &mut self.spare);
        let start = Instant::now();
        for piece in self.frames.pieces() {
            // Reading says why the sink stopped listening.
            if self.stream.send(piece.clone()).await.is_err() {
                break;
            }
        }
        // The connection writes first.
        tokio::task::yield_now().await;
        self.prepare(serial);

        let expected = self.frames.acknowledgements();
        let unexpected = self.stream.results_unless(expected).await?;
        let latency = start.elapsed();

        if let Some(results) = unexpected {
            let all = SinkResponse::decode(expected)?.results;
            let ids: Vec<_> = all.iter().map(|result| &result.id).collect();
            for (index, result) in align(&ids, results)?.iter().enumerate() {
                stored(result, self.messages.template(index).line)?;
            }
        }
        Ok(latency)
    }
}

/// A rate means something only if the messages were stored.
fn stored(result: &sink_response::Result, line: Option<u64>) -> Result<(), Failed> {
    let status = match Status::try_from(result.status) {
        Ok(Status::Success | Status::OnSuccess | Status::Serve) => return Ok(()),
        Ok(status) => status.as_str_name().to_owned(),
        Err(_) => format!("the unknown status {}", result.status),
    };
    let reason = match result.err_msg.as_str() {
        "" => String::new(),
        text => format!(" ({})", terminal::plain(text)),
    };
    Err(Failed(match line {
        Some(line) => format!(
            "the sink answered {status} for the message on line {line} of the input{reason}. \
             It must store every message"
        ),
        None => format!(
            "the sink answered {status} for {}{reason}. It must store every message, and their \
             values are like {{\"id\":\"…\",\"pad\":\"xxx\"}}: --input gives it yours",
            result.id
        ),
    }))
}
