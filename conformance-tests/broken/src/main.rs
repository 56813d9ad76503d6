//! A scripted sink on bare gRPC that keeps every rule but the one whose id is its argument.
//!
//! With no argument it passes both profiles, so a failure is the fault's doing. An argument that
//! starts with `quirk/` makes it do something odd that the engine accepts.

mod answers;
mod fault;
mod files;
mod script;
mod service;
mod state;
mod stream;

use std::{process::exit, time::Duration};

use tokio::signal::unix::{SignalKind, signal};
use tokio::time::{sleep, timeout};
use tokio_stream::wrappers::UnixListenerStream;
use udsink_proto::MAX_FRAME_SIZE;
use udsink_proto::sink::v1::sink_server::SinkServer;

use crate::fault::{fault, setting};
use crate::service::Service;
use crate::state::{BATCHES, CRASHED, STOPPING};

#[tokio::main(flavor = "current_thread")]
async fn main() -> std::io::Result<()> {
    let mut terminate = signal(SignalKind::terminate())?;
    let mut interrupt = signal(SignalKind::interrupt())?;
    eprintln!("broken-sink: \x1b[1mstarting\x1b[0m <&> \x07");
    let files = files::Files::of_this_process();
    let listener = files.create().await?;

    let limit = match () {
        () if fault("value/large") => 4 << 20,
        () if fault("size/message") => 32 << 20,
        () if fault("size/request") => usize::MAX,
        () => MAX_FRAME_SIZE,
    };
    let service = SinkServer::new(Service).max_decoding_message_size(limit);
    let service = tower::ServiceExt::map_request(service, service::strict_decoder);
    let incoming = UnixListenerStream::new(listener);
    tokio::spawn(tonic::transport::Server::builder().serve_with_incoming(service, incoming));

    let mut status = tokio::select! {
        _ = terminate.recv() => if fault("stop/exit-status") { 143 } else { 0 },
        _ = interrupt.recv() => if fault("stop/sigint") { 130 } else { 0 },
        () = CRASHED.cancelled() => i32::from(!fault("panic/exit")),
    };
    if fault("stop/idle") {
        return std::future::pending().await;
    }
    STOPPING.cancel();
    let deadline = setting("SCRIPTED_STOP_DEADLINE_MS").filter(|_| !fault("stop/deadline"));
    let deadline = Duration::from_millis(deadline.unwrap_or(25_000));
    BATCHES.close();
    let abrupt = ["stop/mid-batch", "stop/handler-pending", "panic/drain"].map(fault);
    if !abrupt.contains(&true) {
        if timeout(deadline, BATCHES.wait()).await.is_err() {
            status = 1;
        }
        // On one thread, the tasks that write the last frames run before a timer fires.
        sleep(Duration::from_millis(50)).await;
    }
    if !fault("stop/files") {
        files.remove()?;
    }
    exit(status)
}
