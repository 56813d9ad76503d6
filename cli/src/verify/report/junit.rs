//! The report as JUnit XML. Its cases are the same in every run, so that CI can follow them.

use std::time::Duration;

use udsink_conformance::junit::{self, TestCase, TestResult};

use super::summary::{Report, total};
use crate::verify::losses::Kind;

impl Report {
    pub(in crate::verify) fn to_junit(&self) -> String {
        let result = |count: u64, kind: &str| match count {
            0 if self.unproved.is_some() => TestResult::Skipped("nothing was proved".to_owned()),
            0 => TestResult::Passed(String::new()),
            _ => TestResult::Failed {
                kind: kind.to_owned(),
                message: format!("{count} of {} messages were {kind}", self.acknowledged),
                details: self.to_string(),
            },
        };
        let run = match &self.unproved {
            Some(why) => TestResult::Error(format!("{why} (--seed {})", self.seed)),
            None => TestResult::Passed(self.to_string()),
        };
        let repeats = match self.exactly_once {
            true => result(self.repeated, "repeated"),
            false => TestResult::Skipped("it needs --exactly-once".to_owned()),
        };
        let stale = match self.keys {
            0 => TestResult::Skipped("it needs {{key}} in a template".to_owned()),
            _ => result(self.stale + self.came_back, "stale"),
        };
        let time = Duration::from_secs_f64(self.seconds);
        let cases = [
            ("run", Some(time), run),
            ("nothing-lost", None, result(self.lost, "lost")),
            ("nothing-stale", None, stale),
            (
                "nothing-diverted",
                None,
                result(total(&self.losses, Kind::Diverted), "diverted"),
            ),
            ("nothing-repeated", None, repeats),
        ];
        let cases = cases.map(|(name, time, result)| TestCase {
            class: "verify",
            name,
            time,
            result,
        });
        junit::document("udsink verify", time, &cases)
    }
}
