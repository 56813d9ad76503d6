//! `udsink verify`: shows that a sink loses no message that it has acknowledged.

mod args;
mod engine;
mod evidence;
mod fault;
mod history;
mod losses;
mod marks;
mod messages;
mod plan;
mod progress;
mod proxy;
mod read;
mod report;
mod run;
mod schedule;
mod templates;
mod writes;

use std::{process::ExitCode, time::Instant};

use anyhow::{Context, ensure};
use udsink_conformance::launch::Launch;

pub(crate) use self::args::Args;
use self::{messages::Messages, plan::Plan, proxy::Proxy, report::Report};
use crate::{flags, signals::Signals, terminal};

const PROXY: &str = "{{proxy}}";

pub(crate) async fn run(mut args: Args) -> anyhow::Result<ExitCode> {
    flags::clear_reports([&args.json, &args.junit], [&args.input])?;
    let templates = templates::load(&args)?;
    let plan = Plan::new(&args, &templates)?;
    let messages = Messages::new(&args, templates, &plan);
    let mut signals = Signals::new("the verdict")?;
    // Leaving this drops the run, which kills the sink and the command of `--read`.
    let report = tokio::select! {
        biased;
        interrupted = signals.next() => return Err(interrupted.into()),
        report = verify(&mut args, &messages, &plan) => report?,
    };
    if let Some(file) = &args.json {
        flags::write(file, &report.to_json())?;
    }
    if let Some(file) = &args.junit {
        flags::write(file, &report.to_junit()?)?;
    }
    terminal::print(report.to_string()).context("cannot print the report")?;
    Ok(ExitCode::from(u8::from(!report.passed)))
}

async fn verify(args: &mut Args, messages: &Messages, plan: &Plan) -> anyhow::Result<Report> {
    let proxy = start_proxy(args).await?;
    let launch = launch(args).await?;
    terminal::say(format_args!(
        "verifying with --messages {} --faults {} --seed {}",
        plan.messages, plan.faults, plan.seed
    ));
    let start = Instant::now();
    let evidence = run::run(args, messages, plan, launch, proxy.as_ref()).await?;
    Ok(Report::new(
        args,
        messages,
        plan.seed,
        start.elapsed(),
        &evidence,
    ))
}

/// Starts the proxy, if there is to be one, and gives the sink its address.
async fn start_proxy(args: &mut Args) -> anyhow::Result<Option<Proxy>> {
    let mut words: Vec<_> = (args.program.words_mut())
        .filter(|word| word.to_str().is_some_and(|word| word.contains(PROXY)))
        .collect();
    let Some(destination) = &args.proxy else {
        ensure!(words.is_empty(), "{PROXY} needs --proxy HOST:PORT");
        return Ok(None);
    };
    ensure!(
        !words.is_empty(),
        "the sink would not use the proxy. Put {PROXY} where it takes its destination's address, \
         as in --env 'URL=http://{PROXY}/events'"
    );
    let proxy = Proxy::start(destination).await?;
    for word in &mut words {
        let address = proxy.address.to_string();
        **word = word.to_string_lossy().replace(PROXY, &address).into();
    }
    Ok(Some(proxy))
}

async fn launch(args: &Args) -> anyhow::Result<Launch> {
    let subject = args.program.subject();
    subject.pull(terminal::note).await?;
    let mut launch = (args.socket_dir.iter()).fold(Launch::new(subject), Launch::socket_dir);
    if args.proxy.is_some() {
        // The proxy is on this host's loopback interface.
        launch = launch.docker_option("--network=host");
    }
    let volumes = (args.volume.iter()).map(|volume| format!("--volume={volume}"));
    Ok(volumes.fold(launch, Launch::docker_option))
}
