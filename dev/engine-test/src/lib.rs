//! A scripted sink that writes down every batch, to show what an engine sends.
//!
//! A value is a script: the primary sink's steps, then `|` and the steps for any other role. Steps
//! are separated by commas, one for each try, and the last repeats.
//!
//! | Step | The sink |
//! |---|---|
//! | `fail TEXT` | fails the message |
//! | `poison TEXT`, `fallback` | diverts it, with or without a reason |
//! | `confirm` | passes it to the on-success sink |
//! | `replace`, `replace-keys KEY...`, `replace-metadata` | passes a new message there, with only a value or with those too |
//! | `hold` | waits until its directory has a file named `go`, and succeeds |
//! | any other | succeeds |

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::{fs, io::Write, time::Duration};

use prost::Message as _;
use serde_json::{Value, json};
use udsink::{Datum, Datums, Message, Outcome, Outcomes, Sinker};
use udsink_proto::metadata::KeyValueGroup;
use udsink_proto::{Role, sink::v1::sink_request::Request};

/// The sink, with its journal in `dir`.
pub fn scripted(role: Role, dir: PathBuf) -> impl Sinker + Send + Sync {
    udsink::from_fn(async move |datums: Datums| {
        let datums = datums.into_vec();
        note(&dir, role, &datums);
        let mut outcomes = Vec::new();
        for datum in &datums {
            outcomes.push(act(role, &dir, datum).await);
        }
        Ok(outcomes.into_iter().collect::<Outcomes>())
    })
}

/// Each batch that the sinks in `dir` have got, as `{"role": ROLE, "messages": [...]}`.
pub fn journal(dir: &Path) -> Vec<Value> {
    let text = fs::read_to_string(dir.join("journal")).unwrap_or_default();
    // The last line may be half written.
    text.lines().map_while(|line| line.parse().ok()).collect()
}

fn note(dir: &Path, role: Role, datums: &[Datum]) {
    let messages: Value = datums.iter().map(describe).collect();
    let line = json!({ "role": role.to_string(), "messages": messages }).to_string() + "\n";
    let file = fs::File::options()
        .append(true)
        .create(true)
        .open(dir.join("journal"));
    file.and_then(|mut file| file.write_all(line.as_bytes()))
        .expect("the journal is writable");
}

fn describe(datum: &Datum) -> Value {
    let request = Request::decode(datum.encoded()).expect("a datum is a request");
    let metadata = request.metadata.unwrap_or_default();
    let group = |group: &KeyValueGroup| -> Value {
        let entries = group.key_value.iter();
        entries
            .map(|(key, value)| (key, value.escape_ascii().to_string()))
            .collect()
    };
    let user_metadata: Value = metadata
        .user_metadata
        .iter()
        .map(|(name, entries)| (name, group(entries)))
        .collect();
    json!({
        "retry_count": datum.retry_count(),
        "reason": datum.fallback_reason(),
        "content": {
            "id": request.id,
            "keys": request.keys,
            "value": request.value.escape_ascii().to_string(),
            "headers": request.headers,
            "event_time": request.event_time.map(|time| time.to_string()),
            "watermark": request.watermark.map(|time| time.to_string()),
            "user_metadata": user_metadata,
            "tracing": metadata.sys_metadata.get("tracing").map(group),
            "tracing_udf": metadata.sys_metadata.get("tracing_udf").map(group),
        },
    })
}

async fn act(role: Role, dir: &Path, datum: &Datum) -> Outcome {
    let script = String::from_utf8_lossy(datum.value());
    let (primary, other) = script.split_once('|').unwrap_or((&script, ""));
    let steps = if role == Role::Primary {
        primary
    } else {
        other
    };
    let tries = datum.retry_count().unwrap_or(0) as usize + 1;
    let step = steps.split(',').take(tries).last().unwrap_or_default();

    let new = || Message::new(b"new".to_vec());
    match step.split_once(' ').unwrap_or((step, "")) {
        ("fail", text) => Outcome::failure(text),
        ("poison", text) => Outcome::fallback_because(text),
        ("fallback", _) => Outcome::fallback(),
        ("confirm", _) => Outcome::on_success(None),
        ("replace", _) => Outcome::on_success(Some(new())),
        ("replace-keys", keys) => {
            let keys = keys.split_whitespace().map(String::from).collect();
            Outcome::on_success(Some(new().with_keys(keys)))
        }
        ("replace-metadata", _) => {
            let entries = HashMap::from([("by".to_owned(), b"sink".to_vec())]);
            let groups = HashMap::from([("new".to_owned(), entries.into())]);
            Outcome::on_success(Some(new().with_user_metadata(groups)))
        }
        ("hold", _) => {
            while !dir.join("go").exists() {
                tokio::time::sleep(Duration::from_millis(10)).await;
            }
            Outcome::success()
        }
        _ => Outcome::success(),
    }
}
