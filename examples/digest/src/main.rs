//! Collects a social network's updates, and at each window's end writes every user a digest of
//! their friends' updates.
//!
//! `STATE_DIR` holds the updates meanwhile, and `OUT_DIR` gets the digests. `WINDOW_SECONDS` is a day
//! by default. A stop leaves the updates in the store, so that a restart sends nobody a second digest
//! that day. For a replica that will not come back, `FLUSH_ON_STOP=true` writes its digests at once.

use std::io::{BufWriter, Write};
use std::num::NonZero;
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};
use std::{env, fs, time::Duration};

use atomic_write_file::AtomicWriteFile;
use serde::{Deserialize, Serialize};
use udsink::convert::{self, Convert};
use udsink::window::{Closed, Job, Jobs, Options, Window, Windowed, split_reduce};
use udsink::{BoxError, Server};

type Friends = &'static [&'static str];

const NETWORK: [(&str, Friends); 5] = [
    ("U1", &["U2", "U5"]),
    ("U2", &["U1", "U3", "U5"]),
    ("U3", &["U2", "U5"]),
    ("U4", &["U5"]),
    ("U5", &["U1", "U2", "U3", "U4"]),
];

#[derive(Deserialize, Serialize)]
struct Update {
    user: String,
    text: String,
}

/// A stranger's update would reach nobody, so it goes to the fallback sink.
fn by_member(update: Update) -> Result<Update, &'static str> {
    let is_member = NETWORK.iter().any(|(user, _)| *user == update.user);
    is_member.then_some(update).ok_or("the user is unknown")
}

/// Writes one user's digest, unless it is empty, and returns how many updates it has.
async fn write_digest(out: &Path, job: Job<(Friends, Closed<Update>)>) -> Result<u64, BoxError> {
    let (friends, window) = job.input;
    // A window can be delivered twice. With its id in the name, the second file replaces the first.
    let end = window.end().format("%Y%m%dT%H%M%SZ");
    let path = out.join(format!("{}-{end}-{}.jsonl", job.name, window.id()));
    // A job has a thread of its own, so it may block. The mode closes the file to other users.
    let mut digest = BufWriter::new(AtomicWriteFile::options().mode(0o660).open(path)?);
    let mut updates = window.items();
    let mut count = 0;
    while let Some(update) = updates.next().await? {
        if friends.contains(&update.value.user.as_str()) {
            writeln!(digest, "{}", serde_json::to_string(&update.value)?)?;
            count += 1;
        }
    }
    if count > 0 {
        // This syncs, which it must: the window is deleted once all its jobs have succeeded.
        digest.into_inner()?.commit()?;
    }
    Ok(count)
}

async fn digests(
    options: Options,
    state: &Path,
    out: PathBuf,
    length: Duration,
) -> Result<Windowed, BoxError> {
    // A window is deleted once its digests are written, so they must outlive the pod too.
    udsink::connector::check_durable(&out).map_err(|error| format!("OUT_DIR: {error}"))?;
    fs::create_dir_all(&out).map_err(|error| format!("cannot create {out:?}: {error}"))?;
    let handler = split_reduce(
        Jobs::default(),
        async |window: Closed<Update>| {
            Ok(NETWORK.map(|(user, friends)| (user.to_owned(), (friends, window.clone()))))
        },
        async move |job| write_digest(&out, job).await,
        async |window: Closed<Update>, counts: Vec<(String, u64)>| {
            let digests = counts.iter().filter(|(_, count)| *count > 0).count();
            tracing::info!(updates = window.len(), digests, "written");
            Ok(())
        },
    );
    let update = convert::json::<Update>.and_then(by_member);
    Ok(options
        .open(state, Window::time(length), update, handler)
        .await?)
}

fn dir(name: &str) -> Result<PathBuf, String> {
    let dir = env::var_os(name).filter(|dir| !dir.is_empty());
    dir.map(PathBuf::from)
        .ok_or(format!("set {name} to a directory"))
}

fn options() -> Result<Options, &'static str> {
    match env::var("FLUSH_ON_STOP").unwrap_or_default().trim() {
        // This is safe only because manifest.yaml fixes the number of replicas.
        "" | "false" => Ok(Windowed::options().no_flush_on_stop()),
        "true" => Ok(Windowed::options()),
        _ => Err("FLUSH_ON_STOP must be true or false"),
    }
}

fn main() -> Result<(), BoxError> {
    udsink::run(async {
        // A window that fails is retried in the background, and only logs and metrics tell of it.
        let _telemetry = udsink::telemetry::init()?;
        let seconds = env::var("WINDOW_SECONDS").unwrap_or("86400".into());
        let seconds: NonZero<u64> = seconds
            .trim()
            .parse()
            .map_err(|_| "WINDOW_SECONDS must be a whole number of seconds, from 1")?;
        let length = Duration::from_secs(seconds.get());
        let sink = digests(options()?, &dir("STATE_DIR")?, dir("OUT_DIR")?, length).await?;
        Server::new(sink).start().await
    })
}

#[cfg(test)]
mod tests {
    use std::os::unix::fs::MetadataExt;

    use udsink::ResponseType::{FallBack, Success};
    use udsink::{testing, window::FakeClock};

    use super::*;

    #[tokio::test]
    async fn an_update_reaches_its_authors_friends_at_midnight() -> Result<(), BoxError> {
        const DAY: Duration = Duration::from_secs(86_400);
        for (author, expected) in [("U5", &["U1", "U2", "U3", "U4"][..]), ("U1", &["U2", "U5"])] {
            let state = tempfile::tempdir()?;
            let out = tempfile::tempdir()?;
            let clock = FakeClock::new(std::time::UNIX_EPOCH);
            let options = Windowed::options().clock(clock.clone());
            let sink = digests(options, state.path(), out.path().into(), DAY).await?;

            let update = format!(r#"{{"user":"{author}","text":"hello"}}"#);
            let stranger = r#"{"user":"U9","text":"hello"}"#;
            let outcomes = testing::send(&sink, [&update, stranger, "{"]).await;
            assert_eq!(outcomes.types(), [Success, FallBack, FallBack]);
            clock.advance(DAY);
            sink.drain().await?;

            let mut readers = Vec::new();
            for entry in fs::read_dir(&out)? {
                let entry = entry?;
                assert_eq!(fs::read_to_string(entry.path())?.trim_end(), update);
                assert_eq!(entry.metadata()?.mode() & 0o007, 0);
                let name = entry.file_name().to_string_lossy().into_owned();
                readers.extend(
                    name.split_once("-19700102T000000Z-")
                        .map(|parts| parts.0.to_owned()),
                );
            }
            readers.sort();
            assert_eq!(readers, expected);
        }
        Ok(())
    }
}
