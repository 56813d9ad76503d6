//! A batch's way to the disk: its files side by side, and then their directories.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use futures_util::future::join_all;

use super::job::{Job, Progress, Written, failure};
use super::lock::Wait;
use super::seen::Seen;
use super::settings::Settings;
use super::{append, disk, latest, name};
use crate::blocking::Blocking;
use crate::encode::{self, Encoder};
use udsink_core::{Context, Datum, Outcome, Outcomes};

/// Syncs that run side by side share the file system's commits. This also bounds the open files.
const JOBS: u32 = 16;

pub(super) struct Committer {
    pub(super) settings: Arc<Settings>,
    pub(super) blocking: Blocking,
    seen: Arc<Seen>,
}

impl Committer {
    pub(super) fn new(settings: Settings) -> Self {
        Self {
            settings: Arc::new(settings),
            blocking: Blocking::new(JOBS),
            seen: Arc::new(Seen::new()),
        }
    }

    pub(super) async fn commit(
        &self,
        datums: Vec<Datum>,
        encoder: &Encoder,
        context: Context,
    ) -> Outcomes {
        let settings = &self.settings;
        let (mut order, messages) = encode::batch(datums, &settings.diverter, |datum| {
            let name = match settings.single {
                Some(_) => String::new(),
                None => name::of_keys(datum.keys(), settings.format.extension())?,
            };
            Ok((name, settings.format.parse(encoder(datum)?)?))
        });
        let mut shares = BTreeMap::<String, Vec<_>>::new();
        for message in messages {
            let (name, value) = message.value;
            shares.entry(name).or_default().push(encode::Encoded {
                index: message.index,
                datum: message.datum,
                value,
            });
        }

        let (wait, _abandon_on_drop) = Wait::new(settings.lock_timeout, context);
        let write = async |(name, messages): (String, Vec<encode::Encoded<_>>)| {
            let path = (settings.single.clone()).unwrap_or_else(|| settings.root.join(name));
            let indices: Vec<_> = (messages.iter())
                .map(|message| (message.index, message.datum.clone()))
                .collect();
            let job = Job {
                path: path.clone(),
                messages,
                settings: settings.clone(),
                seen: self.seen.clone(),
                wait: wait.clone(),
            };
            let written = self.blocking.run(|| Ok(run(job))).await;
            let written = written.unwrap_or_else(|error| Written {
                outcomes: vec![failure("write to", &path, &error); indices.len()],
                mark: None,
                has_new_entry: false,
                has_stored: false,
            });
            (path, indices, written)
        };
        let files = join_all(shares.into_iter().map(write)).await;

        let new = files.iter().filter(|file| file.2.has_new_entry);
        let unsynced = (self.sync(new.flat_map(|file| self.directories(&file.0)).collect())).await;
        for (path, indices, written) in files {
            let failure = (self.directories(&path)).find_map(|directory| unsynced.get(directory));
            let failure = failure.filter(|_| written.has_new_entry);
            for ((index, datum), outcome) in indices.into_iter().zip(written.outcomes) {
                let is_undone = outcome == Outcome::success();
                let failure = failure.filter(|_| is_undone).cloned();
                order.settle(index, &datum, failure.unwrap_or(outcome));
            }
            if written.has_stored && failure.is_none() {
                settings.diverter.stored();
            }
            if let (None, Some(mark)) = (failure, written.mark) {
                self.seen.insert(path, mark);
            }
        }
        order.finish()
    }

    /// Those whose entries lead from the root to `file`.
    fn directories<'a>(&self, file: &'a Path) -> impl Iterator<Item = &'a Path> {
        let above = file.ancestors().skip(1);
        above.take_while(|directory| directory.starts_with(&self.settings.root))
    }

    /// Returns the failures.
    async fn sync(&self, directories: BTreeSet<&Path>) -> BTreeMap<PathBuf, Outcome> {
        let mut syncs = Vec::new();
        for directory in directories {
            syncs.push(async move {
                let owned = directory.to_owned();
                let synced = self.blocking.run(move || disk::sync_directory(&owned));
                let error = synced.await.err()?;
                Some((directory.to_owned(), failure("sync", directory, &error)))
            });
        }
        join_all(syncs).await.into_iter().flatten().collect()
    }
}

fn run(job: Job) -> Written {
    let mut progress = Progress::new(&job);
    let written = match job.settings.latest_only {
        true => latest::replace(&job, &mut progress),
        false => append::append(&job, &mut progress),
    };
    progress.finish(
        written
            .err()
            .map(|error| failure("write to", &job.path, &error)),
    )
}
