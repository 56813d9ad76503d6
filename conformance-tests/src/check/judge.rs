//! Runs one case, in a fresh process and under its time limit, and gives the verdict.

use std::{sync::Arc, time::Instant};

use tokio::time::timeout;
use udsink_proto::{Role, engine::Breach};

use super::{error::Cause, options::Check, select::Choice};
use crate::probe::{BROKEN, CUT_SHORT, HANGS, IDS, NEVER_STARTS, Plan, Probe, StatusCounts, Stop};
use crate::report::{Failure, Outcome, Verdict};
use crate::{case::Level, launch::SOCKET_DIR_HINT, plain::plain};

/// What one case leaves behind.
pub(super) struct Ran {
    pub(super) outcome: Outcome,
    pub(super) came_up: Option<bool>,
    /// The statuses seen, if the sink was the primary one.
    pub(super) statuses: StatusCounts,
}

pub(super) async fn one(
    check: &Check,
    plan: &Arc<Plan>,
    choice: &Choice,
    halted: Option<&str>,
) -> Result<Ran, Cause> {
    let (case, started) = (choice.case, Instant::now());
    let role = case.role().unwrap_or(check.checked_roles()[0]);
    let mut probe = Probe::new(plan.clone(), role);
    let ended = match check.reason_to_skip(choice).or(halted.map(String::from)) {
        Some(reason) => Ok(Err(Stop::Skipped(reason))),
        None => timeout(check.timeout, (case.body)(&mut probe)).await,
    };

    // What came back, and the engine's reaction if it does not depend on what the case is about.
    let (timed_out, mut skipped) = (ended.is_err(), None);
    let fault = match ended {
        Ok(Ok(())) => None,
        Ok(Err(Stop::Unusable(error))) => return Err(Cause::Launch(error)),
        Ok(Err(Stop::Skipped(reason))) => {
            skipped = Some(reason);
            None
        }
        Ok(Err(Stop::Failed(got))) => Some((got, None)),
        Ok(Err(Stop::Breach(breach))) => Some((breach.to_string(), Some(reaction(&breach)))),
        Ok(Err(Stop::InEotFrame(some, all))) => {
            let got = format!("results in the EOT frame ({some} of {all}), which are ignored");
            Some((got, Some(CUT_SHORT)))
        }
        Err(_) => Some((
            time_out(check, &probe),
            probe.log.blocks_engine().then_some(HANGS),
        )),
    };
    let (log, came_up) = (probe.log.clone(), probe.came_up);
    let stderr = probe.finish(fault.is_some()).await;
    let failure = fault.map(|(got, engine)| Failure {
        sent: log.steps().iter().map(|step| plain(step)).collect(),
        got: plain(&got),
        engine: match case.level {
            Level::Should => case.otherwise,
            Level::Must if came_up == Some(false) => NEVER_STARTS,
            Level::Must => engine.unwrap_or(case.otherwise),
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
        statuses: match role {
            Role::Primary => log.take_statuses(),
            _ => StatusCounts::default(),
        },
    })
}

fn reaction(breach: &Breach) -> &'static str {
    match breach {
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
