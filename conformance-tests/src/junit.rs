//! JUnit XML, as CI systems read it.

use std::time::Duration;

use quick_xml::escape::escape;

/// One `testcase`. Its texts must be free of control characters, which XML cannot hold.
#[derive(Debug)]
pub struct TestCase<'a> {
    /// Its group.
    pub class: &'a str,
    /// Its name.
    pub name: &'a str,
    /// How long it took, if that is known.
    pub time: Option<Duration>,
    /// How it went.
    pub result: TestResult,
}

/// How a [`TestCase`] went.
#[derive(Debug)]
pub enum TestResult {
    /// It passed, with output that may be empty.
    Passed(String),
    /// It was not run, for this reason.
    Skipped(String),
    /// It failed.
    Failed {
        /// The kind of failure.
        kind: String,
        /// A summary.
        message: String,
        /// All that is known.
        details: String,
    },
    /// It could not be finished, for this reason.
    Error(String),
}

/// A document with one suite.
pub fn document(name: &str, time: Duration, cases: &[TestCase]) -> String {
    let count = |is: fn(&TestResult) -> bool| cases.iter().filter(|case| is(&case.result)).count();
    let totals = format!(
        r#"name="{}" tests="{}" failures="{}" errors="{}" skipped="{}"{}"#,
        escape(name),
        cases.len(),
        count(|result| matches!(result, TestResult::Failed { .. })),
        count(|result| matches!(result, TestResult::Error(_))),
        count(|result| matches!(result, TestResult::Skipped(_))),
        time_attribute(time),
    );
    let cases: String = cases.iter().map(element).collect();
    format!(
        "<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n\
         <testsuites {totals}>\n  <testsuite {totals}>\n{cases}  </testsuite>\n</testsuites>\n"
    )
}

fn element(case: &TestCase) -> String {
    let body = match &case.result {
        TestResult::Passed(output) if output.is_empty() => String::new(),
        TestResult::Passed(output) => format!("<system-out>{}</system-out>", escape(output)),
        TestResult::Skipped(why) => format!(r#"<skipped message="{}"/>"#, escape(why)),
        TestResult::Error(why) => format!(r#"<error message="{}"/>"#, escape(why)),
        TestResult::Failed {
            kind,
            message,
            details,
        } => {
            let [kind, message, details] = [kind, message, details].map(escape);
            format!(r#"<failure type="{kind}" message="{message}">{details}</failure>"#)
        }
    };
    let [class, name] = [case.class, case.name].map(escape);
    let time = case.time.map(time_attribute).unwrap_or_default();
    format!("    <testcase classname=\"{class}\" name=\"{name}\"{time}>{body}</testcase>\n")
}

fn time_attribute(time: Duration) -> String {
    format!(r#" time="{:.3}""#, time.as_secs_f64())
}
