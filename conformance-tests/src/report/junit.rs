use quick_junit::{NonSuccessKind, TestCase, TestCaseStatus, TestSuite};

use super::report::{Outcome, Report, Verdict};
use super::text::UNEXPECTED;

impl Report {
    /// What `--junit` writes. A known failure counts as skipped, and a warning as passed.
    pub fn to_junit(&self) -> String {
        let name = format!("udsink check --profile {}", self.profile);
        let mut suite = TestSuite::new(&name);
        suite.set_time(self.time);
        suite.add_test_cases(self.outcomes.iter().map(test_case));
        // A run that was cut short has failed, even if the case at fault does not count.
        if let Some(why) = self.halted.as_ref().filter(|_| suite.failures == 0) {
            let mut status = TestCaseStatus::non_success(NonSuccessKind::Error);
            status.set_message(why);
            let mut run = TestCase::new("run", status);
            run.set_classname("run");
            suite.add_test_case(run);
        }
        let mut report = quick_junit::Report::new(name);
        report.set_time(self.time).add_test_suite(suite);
        report.to_string().expect("writing to memory cannot fail")
    }
}

fn test_case(outcome: &Outcome) -> TestCase {
    let got = outcome.failure.as_ref().map(|failure| failure.got.as_str());
    let message = got.or(outcome.skipped.as_deref()).unwrap_or(UNEXPECTED);
    let (mut status, message) = match outcome.verdict {
        Verdict::Passed | Verdict::Warned => (TestCaseStatus::success(), String::new()),
        Verdict::Skipped => (TestCaseStatus::skipped(), message.to_owned()),
        Verdict::KnownFailure => (
            TestCaseStatus::skipped(),
            format!("known to fail: {message}"),
        ),
        Verdict::Failed | Verdict::UnexpectedPass => {
            let mut status = TestCaseStatus::non_success(NonSuccessKind::Failure);
            status.set_type(outcome.case.level.to_string());
            status.set_description(outcome.to_string());
            (status, message.to_owned())
        }
    };
    status.set_message(message);

    let id = outcome.case.id;
    let mut case = TestCase::new(id, status);
    case.set_classname(id.split('/').next().unwrap_or(id));
    case.set_time(outcome.time);
    if outcome.verdict == Verdict::Warned {
        case.set_system_out(outcome.to_string());
    }
    case
}
