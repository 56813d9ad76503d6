//! `udsink run`: the engine's part, with no Kubernetes.

mod args;
mod batches;
mod commonest;
mod pod;
mod progress;
mod read_ahead;
mod remote;
mod sender;
mod summary;

use std::{process::ExitCode, time::Duration};

use anyhow::ensure;

pub(crate) use self::args::Args;
use self::{batches::Batches, pod::Pod, sender::Sender, summary::Summary};
use crate::{error::Failed, signals::Signals, terminal};

/// How long the sinks have to exit once the user has interrupted the run.
const INTERRUPTED_GRACE: Duration = Duration::from_secs(2);

pub(crate) async fn run(args: Args) -> anyhow::Result<ExitCode> {
    let batches = Batches::open(args.input.as_deref(), args.format, args.batch_size as usize)?;
    let results = args.results.as_deref();
    ensure!(
        !results.is_some_and(|path| batches.come_from(path)),
        "--results would overwrite the input"
    );
    let mut summary = Summary::new(&args)?;
    let mut pod = Pod::new();
    let mut signals = Signals::new("the end of the input")?;

    let sent = async {
        let sinks = tokio::select! {
            sinks = pod.start(&args) => sinks?,
            interrupted = signals.next() => return Err(interrupted.into()),
        };
        if batches.typed {
            terminal::note("type a message on each line, and end with Ctrl-D");
        }
        summary.restart_clock();
        let mut sender = Sender {
            args: &args,
            pod: &mut pod,
            summary: &mut summary,
            signals: &mut signals,
        };
        sender.send_all(&batches, &sinks).await.map(|()| sinks)
    };
    let sent = sent.await;

    // The summary comes after whatever the sinks print as they stop, but without that time.
    let text = (sent.is_ok() || summary.total() > 0).then(|| summary.to_string());
    let sent = match sent {
        Ok(sinks) => {
            sinks.close().await;
            Ok(())
        }
        Err(error) => Err(error),
    };
    let stopped = stop(pod, &mut signals).await;
    if sent.is_err()
        && let Err(Failed(trouble)) = &stopped
    {
        terminal::note(trouble);
    }
    if let Some(text) = text {
        terminal::say(text);
    }
    sent?;
    stopped?;
    summary.all_ended_in_a_sink()?;
    batches.check_unchanged()?;
    Ok(ExitCode::SUCCESS)
}

/// Stops the sinks. One that does not end well may have lost what it still held.
async fn stop(mut pod: Pod, signals: &mut Signals) -> Result<(), Failed> {
    let interrupted = signals.received().is_some();
    tokio::select! {
        stopped = pod.stop() => stopped,
        () = tokio::time::sleep(INTERRUPTED_GRACE), if interrupted => Err(Failed(format!(
            "a sink is still running {INTERRUPTED_GRACE:?} after SIGTERM: killing it"
        ))),
        _ = signals.next() => Err(Failed("interrupted before the sinks had exited".to_owned())),
    }
}
