//! A batch's way to the disk: its files side by side, and then their directories.

use std::collections::{BTreeMap, BTreeSet};
use std::io;
use std::path::{Path, PathBuf};

use futures_util::future::join_all;
use tokio_util::sync::CancellationToken;

use super::job::{Job, Written};
use super::{Files, disk, name};
use crate::connector::warn_throttled;
use crate::sinks::encode;
use crate::{Datum, Outcome, Outcomes};

impl Files {
    pub(super) async fn commit(&self, datums: Vec<Datum>) -> Outcomes {
        let settings = &self.settings;
        let (mut order, messages) = encode::batch(datums, settings.on_poison, |datum| {
            let name = match self.single {
                Some(_) => String::new(),
                None => name::of_keys(datum.keys(), settings.format.extension())?,
            };
            Ok((name, settings.format.parse((self.encoder)(datum)?)?))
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

        let abandoned = CancellationToken::new();
        let _on_drop = abandoned.clone().drop_guard();
        let write = async |(name, messages): (String, Vec<encode::Encoded<_>>)| {
            let path = (self.single.clone()).unwrap_or_else(|| settings.root.join(name));
            let indices: Vec<_> = (messages.iter())
                .map(|message| (message.index, message.datum.clone()))
                .collect();
            let job = Job {
                path: path.clone(),
                messages,
                settings: settings.clone(),
                seen: self.seen.clone(),
                abandoned: abandoned.clone(),
            };
            let written = self.blocking.run(|| Ok(job.run())).await;
            let written = written.unwrap_or_else(|error| Written {
                outcomes: vec![failure("write to", &path, &error); indices.len()],
                mark: None,
                has_new_entry: false,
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

/// Also logs it, because the engine retries for hours before it gives up.
pub(super) fn failure(action: &str, path: &Path, error: &io::Error) -> Outcome {
    let text = format!("cannot {action} {path:?}: {error}");
    warn_throttled!("{text}");
    Outcome::failure(text)
}
