//! Runs the cases in order, and as many at once as is safe.

use std::{sync::Arc, time::Instant};

use futures_util::{FutureExt, StreamExt, stream};

use super::error::{Cause, Error};
use super::judge::{Ran, one};
use super::{options::Check, payloads::payloads};
use crate::probe::{Plan, StatusCounts};
use crate::report::{Report, advice};
use crate::{case::Profile, cases::PREREQUISITES, plain::plain};

/// How many sinks run at once, where they cannot get in each other's way.
const AT_ONCE: usize = 4;

impl Check {
    /// Runs the cases. It is an error only if none could be run: a sink's faults are in the
    /// report. Dropping the future kills the sink.
    pub async fn run(&self) -> Result<Report, Error> {
        self.run_printing(|_| {}).await
    }

    /// The same, and hands over the report's text piece by piece, as the cases end.
    pub async fn run_printing(&self, print: impl FnMut(&str)) -> Result<Report, Error> {
        run(self, print).await.map_err(Error)
    }
}

async fn run(check: &Check, mut print: impl FnMut(&str)) -> Result<Report, Cause> {
    let choices = check.select()?;
    let reasons = choices.iter().map(|choice| check.reason_to_skip(choice));
    unless_all_skipped(reasons)?;
    let (payloads, preface) = payloads(check)?;
    // A real sink may refuse every made-up payload, and no source here loses a nacked message.
    let subject = (check.subject.clone())
        .default_env("UDSINK_DIVERT_LIMIT", "none")
        .default_env("UDSINK_ALLOW_NACK", "true");
    let plan = Arc::new(Plan::new(subject, check.socket_dir.clone(), payloads));
    let mut report = Report::new(&check.subject, check.profile, check.strict, &preface);
    let note = |text: String| print(&format!("note: {}\n", plain(&text)));
    check.subject.pull(note).await.map_err(Cause::Launch)?;
    print(&report.head());
    let (started, mut statuses) = (Instant::now(), StatusCounts::default());
    let mut record = |report: &mut Report, ran: Ran| {
        print(&ran.outcome.to_string());
        report.outcomes.push(ran.outcome);
        statuses.add(ran.statuses);
    };

    // One at a time, until it is clear that the rest will not all wait in vain.
    let (mut left, mut has_come_up) = (&choices[..], false);
    while let [choice, rest @ ..] = left
        && (!has_come_up
            || left
                .iter()
                .any(|choice| PREREQUISITES.contains(&choice.case.id)))
    {
        let ran = one(check, &plan, choice, report.halted.as_deref()).await?;
        let (case, failure) = (choice.case, ran.outcome.failure.as_ref());
        has_come_up |= ran.came_up == Some(true);
        // A sink may well come up in one role and not in another.
        let last_chance =
            case.role().is_none() || rest.iter().all(|c| check.reason_to_skip(c).is_some());
        if !has_come_up && ran.came_up == Some(false) && last_chance {
            report.halted = Some(format!("the sink did not come up in {}", case.id));
        } else if PREREQUISITES.contains(&case.id)
            && failure.is_some_and(|failure| failure.timed_out)
        {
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
        .map(|choice| one(check, &plan, choice, halted.as_deref()).boxed());
    let mut cases = stream::iter(cases.collect::<Vec<_>>()).buffered(at_once);
    while let Some(ran) = cases.next().await {
        record(&mut report, ran?);
    }

    unless_all_skipped(
        report
            .outcomes
            .iter()
            .map(|outcome| outcome.skipped.clone()),
    )?;
    if check.profile == Profile::Sink {
        report.advice = advice(&statuses);
    }
    report.time = started.elapsed();
    print(&report.foot());
    Ok(report)
}

/// A check that tries nothing must not pass. Each item is a case's reason to be skipped.
fn unless_all_skipped(reasons: impl Iterator<Item = Option<String>>) -> Result<(), Cause> {
    let Some(mut reasons) = reasons.collect::<Option<Vec<_>>>() else {
        return Ok(());
    };
    reasons.dedup();
    Err(Cause::NothingToRun(reasons.join("; ")))
}
