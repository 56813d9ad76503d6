//! A batch's way to the disk: its files side by side, and then their directories.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use futures_util::future::join_all;
use udsink_core::{Batch, BoxError, Datum};

use super::format::Record;
use super::job::{Job, Progress, Written, failure};
use super::lock::Wait;
use super::seen::Seen;
use super::settings::Settings;
use super::{append, disk, latest, name};
use crate::blocking::Blocking;
use crate::encode::Encoder;

/// Syncs that run side by side share the file system's commits. This also bounds the open files.
const JOBS: u32 = 16;

/// A converted message.
pub(super) struct Entry {
    /// Its file's path under the root, which is empty if there is only one file.
    name: String,
    record: Record,
}

impl Entry {
    pub(super) fn new(
        datum: &Datum,
        settings: &Settings,
        encoder: &Encoder,
    ) -> Result<Self, BoxError> {
        let name = match settings.single {
            Some(_) => String::new(),
            None => name::of_keys(datum.keys(), settings.format.extension())?,
        };
        let record = settings.format.parse(encoder(datum)?)?;
        Ok(Self { name, record })
    }
}

/// One file's records, and their places in the batch.
#[derive(Default)]
struct Share {
    indices: Vec<usize>,
    records: Vec<Record>,
}

struct Finished {
    path: PathBuf,
    indices: Vec<usize>,
    written: Written,
}

pub(super) struct Committer {
    settings: Arc<Settings>,
    pub(super) blocking: Blocking,
    seen: Arc<Seen>,
}

impl Committer {
    pub(super) fn new(settings: Arc<Settings>) -> Self {
        Self {
            settings,
            blocking: Blocking::new(JOBS),
            seen: Arc::new(Seen::new()),
        }
    }

    /// Returns a result for each message.
    pub(super) async fn commit(&self, batch: Batch<Entry>) -> Vec<Result<(), BoxError>> {
        let mut shares = BTreeMap::<&str, Share>::new();
        for (index, entry) in batch.values().enumerate() {
            let share = shares.entry(&entry.name).or_default();
            share.indices.push(index);
            share.records.push(entry.record.clone());
        }
        let context = batch.context().clone();
        let (wait, _abandon_on_drop) = Wait::new(self.settings.lock_timeout, context);
        let mut writes = Vec::new();
        for (name, share) in shares {
            writes.push(self.write(name, share, wait.clone()));
        }
        let files = join_all(writes).await;

        let mut directories = BTreeSet::new();
        for file in files.iter().filter(|file| file.written.has_new_entry) {
            directories.extend(self.directories(&file.path));
        }
        let unsynced = self.sync(directories).await;

        let mut results = Vec::with_capacity(batch.len());
        for Finished {
            path,
            indices,
            mut written,
        } in files
        {
            let failure = self
                .directories(&path)
                .find_map(|directory| unsynced.get(directory));
            if let Some(failure) = failure.filter(|_| written.has_new_entry) {
                for result in written.results.iter_mut().filter(|result| result.is_ok()) {
                    *result = Err(failure.clone().into());
                }
            } else if let Some(mark) = written.mark {
                self.seen.insert(path, mark);
            }
            results.extend(indices.into_iter().zip(written.results));
        }
        results.sort_unstable_by_key(|(index, _)| *index);
        results.into_iter().map(|(_, result)| result).collect()
    }

    async fn write(&self, name: &str, share: Share, wait: Wait) -> Finished {
        let Share { indices, records } = share;
        let path = match &self.settings.single {
            Some(path) => path.clone(),
            None => self.settings.root.join(name),
        };
        let job = Job {
            path: path.clone(),
            records,
            settings: self.settings.clone(),
            seen: self.seen.clone(),
            wait,
        };
        let written = match self.blocking.run(move || Ok(run(&job))).await {
            Ok(written) => written,
            Err(error) => {
                let text = failure("write to", &path, &error);
                Written {
                    results: indices.iter().map(|_| Err(text.clone().into())).collect(),
                    mark: None,
                    has_new_entry: false,
                }
            }
        };
        Finished {
            path,
            indices,
            written,
        }
    }

    /// Those whose entries lead from the root to `file`.
    fn directories<'a>(&self, file: &'a Path) -> impl Iterator<Item = &'a Path> {
        let above = file.ancestors().skip(1);
        above.take_while(|directory| directory.starts_with(&self.settings.root))
    }

    /// Returns the failures.
    async fn sync(&self, directories: BTreeSet<&Path>) -> BTreeMap<PathBuf, String> {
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

fn run(job: &Job) -> Written {
    let mut progress = Progress::new(job);
    let ended = if job.settings.latest_only {
        latest::replace(job, &mut progress)
    } else {
        append::append(job, &mut progress)
    };
    progress.finish(ended)
}
