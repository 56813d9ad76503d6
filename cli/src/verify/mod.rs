//! `udsink verify`: shows that a sink loses no message that it has acknowledged.

mod args;
mod engine;
mod evidence;
mod fault;
mod history;
mod losses;
mod marks;
mod messages;
mod placeholders;
mod plan;
mod progress;
mod proxy;
mod read;
mod report;
mod run;
mod schedule;
mod templates;
mod writes;

use std::{collections::HashSet, ffi::OsString, process::ExitCode, time::Instant};

use anyhow::{Context, bail, ensure};
use udsink_conformance::launch::Launch;

pub(crate) use self::args::Args;
use self::{messages::Messages, plan::Plan, proxy::Proxy, report::Report};
use crate::{flags, signals::Signals, terminal};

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
    let proxies = start_proxies(args).await?;
    let launch = launch(args).await?;
    terminal::say(format_args!(
        "verifying with --messages {} --faults {} --seed {}",
        plan.messages, plan.faults, plan.seed
    ));
    let start = Instant::now();
    let evidence = run::run(args, messages, plan, launch, &proxies).await?;
    Ok(Report::new(
        args,
        messages,
        plan.seed,
        start.elapsed(),
        &evidence,
    ))
}

/// Starts a proxy for each `--proxy`, and gives the sink their addresses.
async fn start_proxies(args: &mut Args) -> anyhow::Result<Vec<Proxy>> {
    let mut words: Vec<_> = args.program.words_mut().collect();
    let has = |word: &OsString, text: &str| word.to_str().is_some_and(|word| word.contains(text));
    let mut proxies = Vec::new();
    let mut placeholders = HashSet::new();
    for destination in &args.proxy {
        let placeholder = destination.placeholder();
        ensure!(
            placeholders.insert(placeholder.clone()),
            "two proxies would be {placeholder}. Give each a name of its own, as in \
             --proxy db=localhost:5432"
        );
        ensure!(
            words.iter().any(|word| has(word, &placeholder)),
            "the sink would not use the proxy. Put {placeholder} where it takes its destination's \
             address, as in --env 'URL=http://{placeholder}/events'"
        );
        let proxy = Proxy::start(destination).await?;
        let address = proxy.address.to_string();
        for word in words.iter_mut().filter(|word| has(word, &placeholder)) {
            **word = word
                .to_string_lossy()
                .replace(&placeholder, &address)
                .into();
        }
        proxies.push(proxy);
    }
    for word in words {
        ensure!(
            !has(word, "{{proxy}}"),
            "{{{{proxy}}}} needs --proxy HOST:PORT, with no name"
        );
        if let Some((_, rest)) = word.to_string_lossy().split_once("{{proxy:")
            && let Some((name, _)) = rest.split_once("}}")
        {
            bail!("{{{{proxy:{name}}}}} needs --proxy {name}=HOST:PORT");
        }
    }
    Ok(proxies)
}

async fn launch(args: &Args) -> anyhow::Result<Launch> {
    let subject = args.program.subject();
    subject.pull(terminal::note).await?;
    let mut launch = args
        .socket_dir
        .iter()
        .fold(Launch::new(subject), Launch::socket_dir);
    if !args.proxy.is_empty() {
        // The proxy is on this host's loopback interface.
        launch = launch.docker_option("--network=host");
    }
    let volumes = args
        .volume
        .iter()
        .map(|volume| format!("--volume={volume}"));
    Ok(volumes.fold(launch, Launch::docker_option))
}
