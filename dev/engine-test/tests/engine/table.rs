//! What every engine must send to each sink.

use std::path::Path;

use serde_json::{Value, json};
use udsink::testing::OnFailure;
use udsink_engine_test::journal;

/// Retries after the first try.
pub(crate) const RETRIES: u32 = 2;
/// The messages of a row, which are one batch, have these in their header `name`.
pub(crate) const NAMES: [&str; 3] = ["a", "b", "c"];

pub(crate) struct Row {
    pub(crate) scripts: &'static [&'static str],
    pub(crate) on_failure: OnFailure,
    /// The batches after the first, in order. A message is `name/retry_count`, with `:reason`.
    batches: &'static [&'static str],
    /// How a forwarded message differs from what the primary sink first got.
    changes: Value,
    /// Whether the engine stops.
    pub(crate) stops: bool,
}

fn row(scripts: &'static [&'static str], batches: &'static [&'static str]) -> Row {
    Row {
        scripts,
        on_failure: OnFailure::Fallback,
        batches,
        changes: json!({}),
        stops: false,
    }
}

pub(crate) fn rows() -> Vec<Row> {
    let replaced = |script, changes| Row {
        changes,
        ..row(script, &["on-success a/0"])
    };
    vec![
        // The original goes on, to the fallback sink first.
        row(
            &["confirm", "fallback", "ok"],
            &["fallback b/0", "on-success a/0"],
        ),
        // The SDK sends the original's keys with a new message that has none.
        replaced(&["replace"], json!({"value": "new"})),
        replaced(
            &["replace-keys x y"],
            json!({"value": "new", "keys": ["x", "y"]}),
        ),
        replaced(&["replace-keys"], json!({"value": "new", "keys": []})),
        replaced(
            &["replace-metadata"],
            json!({"value": "new", "user_metadata": {"new": {"by": "sink"}}}),
        ),
        // Nothing goes on until the retries have ended, and each sink counts its own.
        row(
            &["fail 1,fail 2,confirm|fail 3,ok", "poison bad|fail 4,ok"],
            &[
                "primary a/1",
                "primary a/2",
                "fallback b/0:bad",
                "fallback b/1:bad",
                "on-success a/0",
                "on-success a/1",
            ],
        ),
        // Messages go on in the order of their answers, and those out of retries last.
        row(
            &["fail 1,fail 2,fail 3", "fail 4,poison late", "poison early"],
            &[
                "primary a/1 b/1",
                "primary a/2",
                "fallback c/0:early b/0:late a/0:3",
            ],
        ),
        row(
            &["fail 1,confirm", "confirm"],
            &["primary a/1", "on-success b/0 a/0"],
        ),
        // A diversion with no reason does not inherit an earlier failure's text.
        row(&["fail 1,fallback"], &["primary a/1", "fallback a/0"]),
        // ON_SUCCESS from another sink goes nowhere.
        row(
            &["fallback|confirm", "confirm|confirm"],
            &["fallback a/0", "on-success b/0"],
        ),
        Row {
            on_failure: OnFailure::Drop,
            ..row(
                &["fail 1", "fallback|fail 2", "confirm"],
                &[
                    "primary a/1",
                    "primary a/2",
                    "fallback b/0",
                    "fallback b/1",
                    "fallback b/2",
                    "on-success c/0",
                ],
            )
        },
        // An engine that stops sends nothing more.
        Row {
            stops: true,
            ..row(
                &["fallback|fail 1", "confirm"],
                &["fallback a/0", "fallback a/1", "fallback a/2"],
            )
        },
        Row {
            stops: true,
            on_failure: OnFailure::Stop,
            ..row(
                &["fail 1", "fallback", "confirm"],
                &["primary a/1", "primary a/2"],
            )
        },
    ]
}

impl Row {
    pub(crate) fn on_failure_name(&self) -> &'static str {
        match self.on_failure {
            OnFailure::Fallback => "fallback",
            OnFailure::Drop => "drop",
            _ => "stop",
        }
    }

    /// Compares the journal in `dir` with this row.
    pub(crate) fn check(&self, dir: &Path) {
        self.compare(&journal(dir), self.batches);
    }

    /// The same for an engine that has only a primary sink, and never runs out of retries. What
    /// it sends after this row's messages is left out.
    pub(crate) fn check_primary(&self, dir: &Path) {
        let is_primary = |batch: &&str| batch.starts_with("primary");
        let retries: Vec<_> = self.batches.iter().copied().filter(is_primary).collect();
        let mut journal = journal(dir);
        let ids: Vec<_> = messages(&journal[0]).iter().map(id).collect();
        journal.retain(|batch| {
            let is_of_this_row = |message: &Value| {
                ids.contains(&id(message))
                    && message["retry_count"].as_u64() <= Some(RETRIES.into())
            };
            messages(batch).iter().any(is_of_this_row)
        });
        self.compare(&journal, &retries);
    }

    /// How many messages go to the fallback sink.
    pub(crate) fn diverted(&self) -> usize {
        let first = self
            .batches
            .iter()
            .find(|batch| batch.starts_with("fallback"));
        first.map_or(0, |batch| batch.matches('/').count())
    }

    fn compare(&self, journal: &[Value], batches: &[&str]) {
        let scripts = self.scripts;
        let sent = NAMES[..scripts.len()]
            .iter()
            .map(|name| format!(" {name}/0"));
        let first = format!("primary{}", sent.collect::<String>());
        let got: Vec<_> = journal.iter().map(outline).collect();
        assert_eq!(got, [&[first.as_str()], batches].concat(), "{scripts:?}");

        for batch in &journal[1..] {
            for message in messages(batch) {
                let original = messages(&journal[0])
                    .iter()
                    .find(|other| name(other) == name(message));
                let mut expected = original.unwrap()["content"].clone();
                if batch["role"] != "primary" {
                    // The primary sink's span is no parent for the next sink's.
                    expected["tracing_udf"].take();
                    expected
                        .as_object_mut()
                        .unwrap()
                        .extend(self.changes.as_object().unwrap().clone());
                }
                assert_eq!(message["content"], expected, "{scripts:?}");
            }
        }
    }
}

/// A batch of the journal, as the table writes it.
pub(crate) fn outline(batch: &Value) -> String {
    let mut text = batch["role"].as_str().unwrap().to_owned();
    for message in messages(batch) {
        text += &format!(" {}/{}", name(message), message["retry_count"]);
        text.extend(
            message["reason"]
                .as_str()
                .map(|reason| format!(":{reason}")),
        );
    }
    text
}

fn messages(batch: &Value) -> &[Value] {
    batch["messages"].as_array().unwrap()
}

fn id(message: &Value) -> Value {
    message["content"]["id"].clone()
}

fn name(message: &Value) -> &str {
    message["content"]["headers"]["name"].as_str().unwrap()
}
