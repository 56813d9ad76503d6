//! Opening the database: its lock, its version and its durability.

use std::fs::{DirBuilder, File, Permissions};
use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::{io, time::Duration};

use rusqlite::config::DbConfig::SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE as NO_CHECKPOINT_ON_CLOSE;
use rusqlite::{Connection, ErrorCode, ffi};

use crate::error::Error;

const NAME: &str = "windows.sqlite";
const APPLICATION_ID: i64 = u32::from_be_bytes(*b"udsW") as i64;
/// Each takes a store to the next version, from none.
const UPGRADES: [&str; 3] = [
    include_str!("schema/1.sql"),
    include_str!("schema/2.sql"),
    include_str!("schema/3.sql"),
];
const VERSION: i64 = UPGRADES.len() as i64;
/// The log is cut back to this when it starts over. So it is longer only if a checkpoint is due.
pub(super) const LOG_LIMIT: u64 = 4 << 20;

/// The store in `dir`: locked, in the current version, and with an empty log.
pub(super) fn open(dir: &Path) -> Result<(PathBuf, Connection), Error> {
    // SQLite would take a relative path that starts with `file:` for a URI.
    let dir = std::path::absolute(dir).map_err(|error| io_failure(dir, error))?;
    create_dir(&dir).map_err(|error| io_failure(&dir, error))?;
    let path = dir.join(NAME);
    create_file(&path).map_err(|error| io_failure(&path, error))?;
    let failed = |error| failure(&path, error);
    let connection = connect(&path).map_err(failed)?;
    let version = match identify(&connection).map_err(failed)? {
        (0, 0, 0) => 0,
        (APPLICATION_ID, version @ 1..=VERSION, _) => version as usize,
        (APPLICATION_ID, version, _) if version > VERSION => {
            return Err(Error::Newer { path, version });
        }
        _ => return Err(Error::Foreign { path }),
    };
    close_to_others(&path);
    close_to_others(&log_path(&path));
    configure(&connection).map_err(failed)?;
    upgrade(&connection, version).map_err(failed)?;
    Ok((path, connection))
}

pub(super) fn log_path(path: &Path) -> PathBuf {
    path.with_extension("sqlite-wal")
}

/// Creates what is missing of `dir`, so that it survives a power cut.
fn create_dir(dir: &Path) -> io::Result<()> {
    let missing = dir.ancestors().take_while(|dir| !dir.exists()).count();
    DirBuilder::new().recursive(true).mode(0o770).create(dir)?;
    let mut parents = dir.ancestors().skip(1).take(missing);
    parents.try_for_each(|parent| File::open(parent)?.sync_all())
}

/// SQLite would let every user read the file. It gives the log the mode that the file has.
fn create_file(path: &Path) -> io::Result<()> {
    let mut options = File::options();
    match options.write(true).create_new(true).mode(0o660).open(path) {
        Err(error) if error.kind() != io::ErrorKind::AlreadyExists => Err(error),
        _ => Ok(()),
    }
}

/// Takes other users' permissions off a file that has some. The group keeps its own, because a pod
/// gets access to its volumes through a group.
fn close_to_others(path: &Path) {
    let mode = path.metadata().map_or(0, |file| file.permissions().mode());
    if mode & 0o007 != 0
        && let Err(error) = std::fs::set_permissions(path, Permissions::from_mode(mode & 0o7770))
    {
        tracing::warn!(?path, %error, "other users can read the store: run `chmod o= FILE` as its owner");
    }
}

/// A connection that keeps every lock it takes, and has written nothing yet.
fn connect(path: &Path) -> rusqlite::Result<Connection> {
    let connection = Connection::open(path)?;
    // Closing a file that is refused must neither fold its log in, nor leave a new log behind.
    connection.set_db_config(NO_CHECKPOINT_ON_CLOSE, log_path(path).exists())?;
    connection.busy_timeout(Duration::ZERO)?;
    connection.pragma_update(None, "locking_mode", "EXCLUSIVE")?;
    Ok(connection)
}

fn identify(connection: &Connection) -> rusqlite::Result<(i64, i64, i64)> {
    let sql = "SELECT application_id, user_version, (SELECT count(*) FROM sqlite_schema)
               FROM pragma_application_id, pragma_user_version";
    connection.query_row(sql, [], |row| row.try_into())
}

fn configure(connection: &Connection) -> rusqlite::Result<()> {
    // Only `Database` makes checkpoints, after its checks: one from a truncated log would corrupt
    // the main file.
    connection.set_db_config(NO_CHECKPOINT_ON_CLOSE, true)?;
    connection.set_prepared_statement_cache_capacity(64);
    // FULL syncs the log at each commit. A container may have nowhere to put temporary files.
    connection.execute_batch(&format!(
        "PRAGMA synchronous = FULL;
         PRAGMA fullfsync = ON;
         PRAGMA journal_mode = WAL;
         PRAGMA wal_autocheckpoint = 0;
         PRAGMA journal_size_limit = {LOG_LIMIT};
         PRAGMA cache_size = -4096;
         PRAGMA temp_store = MEMORY;
         BEGIN EXCLUSIVE;
         COMMIT;"
    ))?;
    // A process that was killed may have written a commit without syncing it. Its messages will come
    // again and be acknowledged as stored, so this syncs them first.
    empty_log(connection)
}

/// One transaction, so a process that is killed leaves the old version or the new.
fn upgrade(connection: &Connection, version: usize) -> rusqlite::Result<()> {
    let transaction = connection.unchecked_transaction()?;
    for sql in &UPGRADES[version..] {
        transaction.execute_batch(sql)?;
    }
    if version == 0 {
        let row = "INSERT INTO store (id, rule, last_number)
                   VALUES (lower(hex(randomblob(8))), '', 0)";
        transaction.execute(row, [])?;
    }
    transaction.commit()?;
    empty_log(connection)
}

fn empty_log(connection: &Connection) -> rusqlite::Result<()> {
    connection.execute_batch("PRAGMA wal_checkpoint(TRUNCATE);")
}

pub(super) fn failure(path: &Path, error: rusqlite::Error) -> Error {
    let path = path.to_owned();
    // SQLite reports a used-up quota as a failed write, and does not pass on the system's error.
    let is_refused_write = error
        .sqlite_error()
        .is_some_and(|error| error.extended_code == ffi::SQLITE_IOERR_WRITE);
    match error.sqlite_error_code() {
        _ if is_refused_write => Error::Full { path },
        Some(ErrorCode::DatabaseBusy) => Error::InUse { path },
        Some(ErrorCode::NotADatabase) => Error::Foreign { path },
        Some(ErrorCode::DiskFull) => Error::Full { path },
        _ => Error::Store {
            path,
            source: error.into(),
        },
    }
}

pub(super) fn io_failure(path: &Path, error: io::Error) -> Error {
    let path = path.to_owned();
    match error.kind() {
        io::ErrorKind::StorageFull | io::ErrorKind::QuotaExceeded | io::ErrorKind::FileTooLarge => {
            Error::Full { path }
        }
        _ => Error::Store {
            path,
            source: error.into(),
        },
    }
}
