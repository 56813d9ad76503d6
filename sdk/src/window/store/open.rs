//! Opening the file: its lock, its version and its durability.

use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::{io, time::Duration};

use rusqlite::config::DbConfig::SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE as NO_CHECKPOINT_ON_CLOSE;
use rusqlite::{Connection, ErrorCode};

use crate::window::Error;

const NAME: &str = "windows.sqlite";
const APPLICATION_ID: i64 = u32::from_be_bytes(*b"udsW") as i64;
const VERSION: i64 = 1;

pub(super) fn open(dir: &Path) -> Result<(PathBuf, Connection), Error> {
    // SQLite would take a relative path that starts with `file:` for a URI.
    let dir = std::path::absolute(dir).map_err(io_failure(dir))?;
    create_dir(&dir).map_err(io_failure(&dir))?;
    let path = dir.join(NAME);
    let failed = |error| failure(&path, error);
    let connection = lock(&path).map_err(failed)?;
    let is_new = match identify(&connection).map_err(failed)? {
        (0, 0, 0) => true,
        (APPLICATION_ID, VERSION, _) => false,
        (APPLICATION_ID, version, _) if version > VERSION => {
            return Err(Error::Newer { path, version });
        }
        _ => return Err(Error::Foreign { path }),
    };
    prepare(&connection, is_new).map_err(failed)?;
    Ok((path, connection))
}

/// Creates what is missing of `dir`, so that it survives a power cut.
fn create_dir(dir: &Path) -> io::Result<()> {
    let missing = dir.ancestors().take_while(|dir| !dir.exists()).count();
    fs::create_dir_all(dir)?;
    let mut parents = dir.ancestors().skip(1).take(missing);
    parents.try_for_each(|parent| File::open(parent)?.sync_all())
}

/// A connection that keeps every lock it takes, and has written nothing yet.
fn lock(path: &Path) -> rusqlite::Result<Connection> {
    let connection = Connection::open(path)?;
    // Closing a file that is refused must neither fold its log in, nor leave a new log behind.
    let has_log = path.with_extension("sqlite-wal").exists();
    connection.set_db_config(NO_CHECKPOINT_ON_CLOSE, has_log)?;
    connection.busy_timeout(Duration::ZERO)?;
    connection.pragma_update(None, "locking_mode", "EXCLUSIVE")?;
    Ok(connection)
}

fn identify(connection: &Connection) -> rusqlite::Result<(i64, i64, i64)> {
    let sql = "SELECT application_id, user_version, (SELECT count(*) FROM sqlite_schema)
               FROM pragma_application_id, pragma_user_version";
    connection.query_row(sql, [], |row| row.try_into())
}

fn prepare(connection: &Connection, is_new: bool) -> rusqlite::Result<()> {
    // The connection may be dropped on an async thread, so that must be quick.
    connection.set_db_config(NO_CHECKPOINT_ON_CLOSE, true)?;
    connection.set_prepared_statement_cache_capacity(64);
    // FULL syncs the log at each commit. A container may have nowhere to put temporary files.
    connection.execute_batch(
        "PRAGMA journal_mode = WAL;
         PRAGMA synchronous = FULL;
         PRAGMA fullfsync = ON;
         PRAGMA journal_size_limit = 8388608;
         PRAGMA cache_size = -8192;
         PRAGMA temp_store = MEMORY;
         BEGIN EXCLUSIVE;",
    )?;
    if is_new {
        connection.execute_batch(include_str!("schema.sql"))?;
        let row = "INSERT INTO store VALUES (lower(hex(randomblob(8))), '', NULL, 0)";
        connection.execute(row, [])?;
    }
    // A process that was killed may have written a commit without syncing it. Its messages will come
    // again and be acknowledged as stored, so the checkpoint syncs them first.
    connection.execute_batch("COMMIT; PRAGMA wal_checkpoint(TRUNCATE);")
}

/// SQLite goes on committing to a file that has been deleted.
pub(super) fn is_still_there(path: &Path) -> Result<(), Error> {
    path.metadata().map(drop).map_err(io_failure(path))
}

pub(super) fn failure(path: &Path, error: rusqlite::Error) -> Error {
    let path = path.to_owned();
    match error.sqlite_error_code() {
        Some(ErrorCode::DatabaseBusy) => Error::InUse { path },
        Some(ErrorCode::NotADatabase) => Error::Foreign { path },
        _ => Error::Store {
            path,
            source: error.into(),
        },
    }
}

fn io_failure(path: &Path) -> impl FnOnce(io::Error) -> Error {
    move |error| Error::Store {
        path: path.to_owned(),
        source: error.into(),
    }
}
