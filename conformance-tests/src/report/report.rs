use std::time::Duration;

use serde::{Serialize, Serializer};

use crate::case::{Case, Profile};
use crate::{launch::Subject, plain::plain};

/// What a [`Check`](crate::Check) found. It displays as `udsink check` prints it.
#[derive(Debug, Serialize)]
#[non_exhaustive]
#[must_use = "a check that has run may have failed: see `assert_passed`"]
pub struct Report {
    pub(super) subject: String,
    pub(super) profile: Profile,
    strict: bool,
    #[serde(skip)]
    pub(super) preface: String,
    /// Why the later cases were not tried.
    pub(crate) halted: Option<String>,
    #[serde(rename = "seconds", serialize_with = "seconds")]
    pub(crate) time: Duration,
    /// One for each selected case, in order.
    #[serde(rename = "cases")]
    pub outcomes: Vec<Outcome>,
    /// What the manifest has to configure, judging by the statuses of the primary sink.
    pub advice: Vec<String>,
}

/// How one case went.
#[derive(Debug, Serialize)]
#[non_exhaustive]
pub struct Outcome {
    /// The case.
    #[serde(flatten)]
    pub case: &'static Case,
    /// The result.
    pub verdict: Verdict,
    /// How long it took.
    #[serde(rename = "seconds", serialize_with = "seconds")]
    pub time: Duration,
    /// Why it was not run.
    pub skipped: Option<String>,
    /// How the sink broke the rule.
    pub failure: Option<Failure>,
}

/// The result of one case.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Verdict {
    /// The sink kept the rule.
    Passed,
    /// It broke a MUST, or a SHOULD in a strict check. This fails the check.
    Failed,
    /// It broke a SHOULD.
    Warned,
    /// The case was not run.
    Skipped,
    /// It broke a rule that is listed as known to fail.
    KnownFailure,
    /// It kept a rule that is listed as known to fail. This fails the check.
    UnexpectedPass,
}

/// How a sink broke a rule. Control characters in it, but for line breaks, are escaped.
#[derive(Debug, Serialize)]
#[non_exhaustive]
pub struct Failure {
    /// The last things that were sent, oldest first.
    pub sent: Vec<String>,
    /// What came back.
    pub got: String,
    /// What would come of it in a cluster.
    pub engine: &'static str,
    /// Whether the case ran into its time limit.
    pub timed_out: bool,
    /// The end of the sink's standard error.
    pub stderr: String,
    /// The command that runs this case again.
    pub repeat: String,
}

impl Report {
    pub(crate) fn new(subject: &Subject, profile: Profile, strict: bool, preface: &str) -> Self {
        Self {
            subject: plain(&subject.to_string()),
            profile,
            strict,
            preface: plain(preface),
            halted: None,
            time: Duration::ZERO,
            outcomes: Vec::new(),
            advice: Vec::new(),
        }
    }

    /// Whether the sink passed: it came up, and no [`Verdict`] fails the check.
    pub fn passed(&self) -> bool {
        self.halted.is_none()
            && self.count(Verdict::Failed) + self.count(Verdict::UnexpectedPass) == 0
    }

    /// For a test.
    ///
    /// # Panics
    ///
    /// With the whole report, unless the sink [passed](Self::passed).
    #[track_caller]
    pub fn assert_passed(&self) {
        assert!(self.passed(), "{self}");
    }

    /// What `--json` writes.
    pub fn to_json(&self) -> String {
        let mut json = serde_json::json!(self);
        json["passed"] = self.passed().into();
        format!("{json:#}\n")
    }

    pub(super) fn count(&self, verdict: Verdict) -> usize {
        let verdicts = self.outcomes.iter().map(|outcome| outcome.verdict);
        verdicts.filter(|other| *other == verdict).count()
    }
}

fn seconds<S: Serializer>(time: &Duration, to: S) -> Result<S::Ok, S::Error> {
    to.serialize_f64(time.as_millis() as f64 / 1000.0)
}
