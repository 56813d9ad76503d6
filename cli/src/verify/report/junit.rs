//! The report as JUnit XML. Its cases are the same in every run, so that CI can follow them.

use std::time::Duration;

use quick_junit::{NonSuccessKind, TestCase, TestCaseStatus, TestSuite};

use super::summary::{Report, total};
use crate::verify::losses::Kind;

const NAME: &str = "udsink verify";

impl Report {
    pub(in crate::verify) fn to_junit(&self) -> anyhow::Result<String> {
        let stale = match self.keys {
            0 => skipped("it needs {{key}} in a template"),
            _ => self.status(self.stale + self.came_back, "stale"),
        };
        let diverted = self.status(total(&self.losses, Kind::Diverted), "diverted");
        let repeated = if self.exactly_once {
            self.status(self.repeated, "repeated")
        } else {
            skipped("it needs --exactly-once")
        };
        let time = Duration::from_secs_f64(self.seconds);
        let mut run = case("run", self.status_of_the_run());
        run.set_time(time).set_system_out(self.to_string());

        let mut suite = TestSuite::new(NAME);
        suite.set_time(time).add_test_cases([
            run,
            case("nothing-lost", self.status(self.lost, "lost")),
            case("nothing-stale", stale),
            case("nothing-diverted", diverted),
            case("nothing-repeated", repeated),
        ]);
        let mut report = quick_junit::Report::new(NAME);
        Ok(report.set_time(time).add_test_suite(suite).to_string()?)
    }

    fn status_of_the_run(&self) -> TestCaseStatus {
        let Some(why) = &self.unproved else {
            return TestCaseStatus::success();
        };
        let mut status = TestCaseStatus::non_success(NonSuccessKind::Error);
        status.set_message(format!("{why} (--seed {})", self.seed));
        status
    }

    /// The status of a case that `count` messages have failed.
    fn status(&self, count: u64, kind: &str) -> TestCaseStatus {
        match count {
            0 if self.unproved.is_some() => skipped("nothing was proved"),
            0 => TestCaseStatus::success(),
            _ => {
                let mut status = TestCaseStatus::non_success(NonSuccessKind::Failure);
                status
                    .set_type(kind)
                    .set_message(format!("{count} of {} messages were {kind}", self.sent))
                    .set_description(self.to_string());
                status
            }
        }
    }
}

fn case(name: &str, status: TestCaseStatus) -> TestCase {
    let mut case = TestCase::new(name, status);
    case.set_classname("verify");
    case
}

fn skipped(why: &str) -> TestCaseStatus {
    let mut status = TestCaseStatus::skipped();
    status.set_message(why);
    status
}
