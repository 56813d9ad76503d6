//! Runs the cases, each in a fresh process and under its time limit.

use std::{sync::Arc, time::Instant};

use futures_util::{FutureExt, StreamExt, stream};
use tokio::time::timeout;
use udsink_proto::{Role, engine::Breach};

use super::{Check, Plan, error::Cause, select::Choice};
use crate::launch::SOCKET_DIR_HINT;
use crate::probe::{BROKEN, IDS, NEVER_STARTS, Probe, Stop, Tally};
use crate::report::{advice, plain};
use crate::{Case, Failure, Level, Outcome, Profile, Report, Verdict, cases::GATES};

/// How many sinks run at once, where they cannot get in each other's way.
const AT_ONCE: usize = 4;

/// What one case leaves behind.
struct Ran {
    outcome: Outcome,
    came_up: Option<bool>,
    /// The statuses seen, if the sink was the primary one.
    tally: Tally,
}

pub(super) async fn run(check: &Check, mut print: impl FnMut(&str)) -> Result<Report, Cause> {
    let choices = check.select()?;
    let reasons = choices.iter().map(|choice| check.reason_to_skip(choice));
    if let Some(mut reasons) = reasons.collect::<Option<Vec<_>>>() {
        reasons.dedup();
        return Err(Cause::NothingToRun(reasons.join("; ")));
    }
    let plan = Arc::new(Plan::new(check)?);
    let mut report = Report::new(&check.subject, check.profile, check.strict, &plan.preface);
    print(&report.head());
    let (started, mut tally) = (Instant::now(), Tally::default());
    let mut record = |report: &mut Report, ran: Ran| {
        print(&ran.outcome.to_string());
        report.outcomes.push(ran.outcome);
        tally.add(ran.tally);
    };

    // One at a time, until it is clear that the rest will not all wait in vain.
    let (mut left, mut has_come_up) = (&choices[..], false);
    while let [choice, rest @ ..] = left
        && (!has_come_up || left.iter().any(|choice| GATES.contains(&choice.case.id)))
    {
        let ran = one(&plan, choice, report.halted.as_deref()).await?;
        let (case, failure) = (choice.case, ran.outcome.failure.as_ref());
        has_come_up |= ran.came_up == Some(true);
        if !has_come_up && ran.came_up == Some(false) && case.role().is_none() {
            report.halted = Some(format!("the sink did not come up in {}", case.id));
        } else if GATES.contains(&case.id) && failure.is_some_and(|failure| failure.timed_out) {
            report.halted = Some(format!("{} timed out", case.id));
        }
        record(&mut report, ran);
        left = rest;
    }

    // Two processes of a real sink may want the same port or file. Containers have their own.
    let apart = check.profile == Profile::Sdk || check.subject.is_image();
    let at_once = if apart && check.socket_dir.is_none() {
        AT_ONCE
    } else {
        1
    };
    let halted = report.halted.clone();
    let cases = left
        .iter()
        .map(|choice| one(&plan, choice, halted.as_deref()).boxed());
    let mut cases = stream::iter(cases.collect::<Vec<_>>()).buffered(at_once);
    while let Some(ran) = cases.next().await {
        record(&mut report, ran?);
    }

    if check.profile == Profile::Sink {
        report.advice = advice(&tally);
    }
    report.time = started.elapsed();
    print(&report.foot());
    Ok(report)
}

async fn one(plan: &Arc<Plan>, choice: &Choice, halted: Option<&str>) -> Result<Ran, Cause> {
    let (check, case, started) = (&plan.check, choice.case, Instant::now());
    let role = case.role().unwrap_or(check.checked_roles()[0]);
    let mut probe = Probe::new(plan.clone(), role);
    let ended = match check.reason_to_skip(choice).or(halted.map(String::from)) {
        Some(reason) => Ok(Err(Stop::Skipped(reason))),
        None => timeout(check.timeout, (case.body)(&mut probe)).await,
    };

    let (mut skipped, mut fault) = (None, None);
    let timed_out = ended.is_err();
    match ended {
        Ok(Ok(())) => {}
        Ok(Err(Stop::Unusable(error))) => return Err(Cause::Launch(error)),
        Ok(Err(Stop::Skipped(reason))) => skipped = Some(reason),
        Ok(Err(Stop::Failed(got))) => fault = Some((got, case.otherwise)),
        Ok(Err(Stop::Breach(breach))) => {
            fault = Some((breach.to_string(), reaction(case, &breach)))
        }
        Err(_) => fault = Some((time_out(check, &probe), case.otherwise)),
    }
    let (log, came_up) = (probe.log.clone(), probe.came_up);
    let steps = log.steps();
    let stderr = probe.finish(fault.is_some()).await;
    let failure = fault.map(|(got, engine)| Failure {
        sent: steps.iter().map(|step| plain(step)).collect(),
        got: plain(&got),
        engine: match came_up {
            Some(false) if case.level == Level::Must => NEVER_STARTS,
            _ => engine,
        },
        timed_out,
        stderr: plain(&anstream::adapter::strip_str(&stderr).to_string()),
        repeat: plain(&check.command_for(case)),
    });

    let verdict = match (&failure, choice.known_failing) {
        _ if skipped.is_some() => Verdict::Skipped,
        (None, false) => Verdict::Passed,
        (None, true) => Verdict::UnexpectedPass,
        (Some(_), true) => Verdict::KnownFailure,
        (Some(_), false) if case.level == Level::Should && !check.strict => Verdict::Warned,
        (Some(_), false) => Verdict::Failed,
    };
    Ok(Ran {
        outcome: Outcome {
            case,
            verdict,
            time: started.elapsed(),
            skipped,
            failure,
        },
        came_up,
        tally: match role {
            Role::Primary => log.take_tally(),
            _ => Tally::default(),
        },
    })
}

/// What the engine does about a breach, which may not be the one that the case looks for.
fn reaction(case: &Case, breach: &Breach) -> &'static str {
    match breach {
        _ if case.level == Level::Should => case.otherwise,
        Breach::Ids { .. } => IDS,
        Breach::Handshake => "The engine stops.",
        _ => BROKEN,
    }
}

fn time_out(check: &Check, probe: &Probe) -> String {
    let (limit, awaited) = (check.timeout, probe.log.awaited());
    let text =
        format!("timed out after {limit:?}, waiting for {awaited}; --timeout raises the limit");
    if probe.came_up == Some(false) && check.socket_dir.is_none() && !check.subject.is_image() {
        return format!(
            "{text}\n{SOCKET_DIR_HINT}\nif the command compiles the sink, build it first"
        );
    }
    text
}
