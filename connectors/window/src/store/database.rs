//! The two files, and what keeps them sound: a check around each transaction, and reserved room.
//!
//! On a full volume only a delivery frees room, and a delivery has to commit too. So before each
//! commit, the room that the main file will need is reserved. A checkpoint then always fits. After a
//! checkpoint the log is written over from its start, so it needs no new room either.

use std::path::{Path, PathBuf};

use rusqlite::{Connection, ErrorCode};
use udsink_core::connector::{describe, report_fault, warn_throttled};

use super::open::{self, LOG_LIMIT, failure};
use super::watched::{Shape, Watched};
use crate::error::Error;

const MAIN: Shape = Shape {
    magic: *b"SQL",
    least_cut: u64::MAX,
};
const LOG: Shape = Shape {
    magic: [0x37, 0x7f, 0x06],
    least_cut: LOG_LIMIT,
};
/// Holds any one transaction of upkeep.
const LOG_RESERVE: u64 = 1 << 20;
/// What a batch must leave free in the main file, for upkeep.
const SPARE: u64 = 256 << 10;

#[derive(Clone, Copy)]
pub(super) enum Purpose {
    Intake,
    Upkeep,
}

pub(super) struct Database {
    // These are closed first. After the connection, they would drop the lock of the next one.
    main: Watched,
    /// `None` while the store is one file, and read-only.
    log: Option<Watched>,
    connection: Connection,
    /// The length for which the main file has room.
    reserved: u64,
    is_checkpointed: bool,
    damage: Option<(PathBuf, &'static str)>,
}

impl Database {
    pub(super) fn open(dir: &Path) -> Result<Self, Error> {
        let (path, connection) = open::open(dir)?;
        let mut database = Self {
            main: Watched::open(path, MAIN)?,
            log: None,
            connection,
            reserved: 0,
            is_checkpointed: true,
            damage: None,
        };
        database.watch_log()?;
        Ok(database)
    }

    pub(super) fn path(&self) -> &Path {
        self.main.path()
    }

    /// Commits `work`, which may be rolled back and run again.
    pub(super) fn transact<T>(
        &mut self,
        purpose: Purpose,
        work: impl Fn(&Connection) -> rusqlite::Result<T>,
    ) -> Result<T, Error> {
        self.checked(|this| {
            if this.log.is_none() {
                match work(&this.connection) {
                    Err(error) if is(&error, ErrorCode::ReadOnly) => this.unfold()?,
                    read => return read.map_err(|error| failed(&this.main, error)),
                }
            }
            match this.commit(purpose, &work) {
                Err(Error::Full { .. }) if !this.is_checkpointed => {
                    this.checkpoint()?;
                    this.commit(purpose, &work)
                }
                result => result,
            }
        })
    }

    pub(super) fn checkpoint_if_due(&mut self) {
        let is_long = self.log.as_ref().is_some_and(|log| log.len() > LOG_LIMIT);
        if is_long
            && !self.is_checkpointed
            && let Err(error) = self.checked(Self::checkpoint)
        {
            warn_throttled!(error = describe(&error), "the store's log keeps growing");
        }
    }

    /// Moves the log into the main file and deletes it. The lock is kept.
    pub(super) fn fold(&mut self) -> Result<(), Error> {
        self.checked(Self::drop_log)
    }

    /// Runs `action` between two checks of the files. Damage fails every later call too.
    fn checked<T>(
        &mut self,
        action: impl FnOnce(&mut Self) -> Result<T, Error>,
    ) -> Result<T, Error> {
        if let Some((path, how)) = self.damage.clone() {
            return Err(Error::Damaged { path, how });
        }
        let result = self.check().and_then(|()| {
            let result = action(self);
            self.check().and(result)
        });
        if let Err(error @ Error::Damaged { path, how }) = &result {
            self.damage = Some((path.clone(), how));
            let details = if self.salvage() {
                "every acknowledged message has been saved in windows.sqlite"
            } else {
                "acknowledged messages may be lost"
            };
            tracing::error!("{error}; {details}");
            report_fault("Window store damaged", &error.to_string(), details);
        }
        result
    }

    fn check(&self) -> Result<(), Error> {
        self.main.check()?;
        self.log.as_ref().map_or(Ok(()), Watched::check)
    }

    /// A log that was deleted or renamed can still be read through the open file.
    fn salvage(&mut self) -> bool {
        let is_nameless = |log: &Watched| log.check_contents().is_ok() && log.check().is_err();
        self.main.check().is_ok()
            && self.log.as_ref().is_some_and(is_nameless)
            && self.drop_log().is_ok()
    }

    fn commit<T>(
        &mut self,
        purpose: Purpose,
        work: impl Fn(&Connection) -> rusqlite::Result<T>,
    ) -> Result<T, Error> {
        let changes = self.connection.total_changes();
        let result = (|| {
            let transaction = self.connection.unchecked_transaction();
            let transaction = transaction.map_err(|error| failed(&self.main, error))?;
            let value = work(&transaction).map_err(|error| failed(&self.main, error))?;
            if transaction.total_changes() != changes {
                let len = room(&transaction, purpose).map_err(|error| failed(&self.main, error))?;
                if len > self.reserved {
                    self.main.reserve(len)?;
                    self.reserved = len;
                }
            }
            transaction
                .commit()
                .map_err(|error| failed(&self.main, error))?;
            Ok(value)
        })();
        let has_written = self.connection.total_changes() != changes;
        self.is_checkpointed &= !has_written;
        // A statement that failed may have written without counting.
        if let Some(log) = self.log.as_mut().filter(|_| has_written || result.is_err()) {
            let before = log.len();
            log.accept_changes()?;
            if log.len() > before {
                log.check_holes()?;
            }
        }
        result
    }

    fn checkpoint(&mut self) -> Result<(), Error> {
        self.write_main("PRAGMA wal_checkpoint(PASSIVE);")?;
        self.is_checkpointed = true;
        self.reserve_spare();
        Ok(())
    }

    fn drop_log(&mut self) -> Result<(), Error> {
        if self.log.is_some() {
            // If the checkpoint failed as part of the switch, SQLite would close the log regardless.
            self.checkpoint()?;
            self.write_main("PRAGMA journal_mode = MEMORY; PRAGMA query_only = ON;")?;
            self.log = None;
        }
        Ok(())
    }

    fn unfold(&mut self) -> Result<(), Error> {
        let sql = "PRAGMA query_only = OFF; PRAGMA journal_mode = WAL; BEGIN EXCLUSIVE; COMMIT;";
        let unfolded = self.write_main(sql).and_then(|()| self.watch_log());
        if unfolded.is_err() {
            self.write_main("PRAGMA query_only = ON;")?;
        }
        unfolded
    }

    fn watch_log(&mut self) -> Result<(), Error> {
        let mut log = Watched::open(open::log_path(self.path()), LOG)?;
        // With less room than these take, the store still works for as long as its writes fit.
        let _ = log.reserve(LOG_RESERVE);
        self.reserve_spare();
        self.log = Some(log);
        Ok(())
    }

    /// A checkpoint cuts the main file to its length, which gives its reserve back.
    fn reserve_spare(&mut self) {
        let len = room(&self.connection, Purpose::Intake).ok();
        let reserved = len.filter(|&len| self.main.reserve(len).is_ok());
        self.reserved = reserved.unwrap_or(self.main.len());
    }

    fn write_main(&mut self, sql: &str) -> Result<(), Error> {
        let written = self.connection.execute_batch(sql);
        self.main.accept_changes()?;
        written.map_err(|error| failed(&self.main, error))?;
        self.main.check_holes()
    }
}

impl Drop for Database {
    fn drop(&mut self) {
        if self.damage.is_none()
            && let Err(error) = self.fold()
        {
            let error = describe(&error);
            tracing::warn!(error, "the store is left as two files: keep them together");
        }
    }
}

/// The length for which the main file needs room.
fn room(connection: &Connection, purpose: Purpose) -> rusqlite::Result<u64> {
    let sql = "SELECT page_size * page_count, page_size * freelist_count
               FROM pragma_page_count, pragma_freelist_count, pragma_page_size";
    let mut query = connection.prepare_cached(sql)?;
    let (len, free): (u64, u64) = query.query_row([], |row| row.try_into())?;
    Ok(match purpose {
        Purpose::Intake => len + SPARE.saturating_sub(free),
        Purpose::Upkeep => len,
    })
}

fn failed(main: &Watched, error: rusqlite::Error) -> Error {
    if is(&error, ErrorCode::DatabaseCorrupt) || is(&error, ErrorCode::NotADatabase) {
        main.damaged("found corrupt")
    } else {
        failure(main.path(), error)
    }
}

fn is(error: &rusqlite::Error, code: ErrorCode) -> bool {
    error.sqlite_error_code() == Some(code)
}
