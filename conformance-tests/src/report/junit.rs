use quick_xml::escape::escape;

use super::report::{Outcome, Report, Verdict};
use super::text::UNEXPECTED;

impl Report {
    /// What `--junit` writes. A known failure counts as skipped, and a warning as passed.
    pub fn to_junit(&self) -> String {
        let name = format!("udsink check --profile {}", self.profile);
        let failed = self.count(Verdict::Failed) + self.count(Verdict::UnexpectedPass);
        // A run that was cut short has failed, even if the case at fault does not count.
        let halted = self.halted.as_ref().filter(|_| failed == 0);
        let errors = usize::from(halted.is_some());
        let totals = format!(
            r#"name="{name}" tests="{}" failures="{failed}" errors="{errors}" skipped="{}" time="{:.3}""#,
            self.outcomes.len() + errors,
            self.count(Verdict::Skipped) + self.count(Verdict::KnownFailure),
            self.time.as_secs_f64(),
        );
        let mut cases: String = self.outcomes.iter().map(test_case).collect();
        if let Some(why) = halted {
            let error = format!(r#"<error message="{}"/>"#, escape(why));
            cases += &format!("    <testcase classname=\"run\" name=\"run\">{error}</testcase>\n");
        }
        format!(
            "<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n\
             <testsuites {totals}>\n  <testsuite {totals}>\n{cases}  </testsuite>\n</testsuites>\n"
        )
    }
}

fn test_case(outcome: &Outcome) -> String {
    let details = escape(outcome.to_string());
    let got = outcome.failure.as_ref().map(|failure| failure.got.as_str());
    let message = escape(got.or(outcome.skipped.as_deref()).unwrap_or(UNEXPECTED));
    let level = outcome.case.level;
    let body = match outcome.verdict {
        Verdict::Passed => String::new(),
        Verdict::Warned => format!("<system-out>{details}</system-out>"),
        Verdict::Skipped => format!(r#"<skipped message="{message}"/>"#),
        Verdict::KnownFailure => format!(r#"<skipped message="known to fail: {message}"/>"#),
        Verdict::Failed | Verdict::UnexpectedPass => {
            format!(r#"<failure type="{level}" message="{message}">{details}</failure>"#)
        }
    };
    let (id, time) = (outcome.case.id, outcome.time.as_secs_f64());
    let group = id.split('/').next().unwrap_or(id);
    format!(
        "    <testcase classname=\"{group}\" name=\"{id}\" time=\"{time:.3}\">{body}</testcase>\n"
    )
}
