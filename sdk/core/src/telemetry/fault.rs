//! Error files, which Numaflow's UI shows under the container's name.

use std::collections::HashMap;
use std::fs::{self, Permissions};
use std::io;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;
use std::sync::mpsc::{SyncSender, sync_channel};
use std::time::{Duration, Instant};

use chrono::{DateTime, Utc};
use parking_lot::Mutex;
use udsink_proto::Role;

use super::log::warn_throttled;
use crate::text::truncate;

/// A volume of 20 MiB that the engine and the sinks share. Filling it gets the pod evicted.
const RUNTIME_DIR: &str = "/var/numaflow/runtime";
/// As many as the engine keeps of its own.
const FILES: usize = 10;
const SUFFIX: &str = "-udsink.json";
const PAUSE: Duration = Duration::from_secs(60);
const MESSAGE_LEN: usize = 1 << 10;
const DETAILS_LEN: usize = 8 << 10;

/// Shows a lasting fault in Numaflow's UI, on the vertex's tab of errors, without crashing.
///
/// Use it for what needs an operator, such as a destination that is down, and not for one bad
/// message. `code` is the kind of fault, `message` says what happened, and `details` gives the
/// cause and the remedy. Whoever can open the UI can read them, so keep secrets and payloads out.
///
/// ```no_run
/// udsink::connector::report_fault(
///     "Quota exceeded",
///     "the bucket `orders` is full",
///     "raise its quota: the sink retries until then",
/// );
/// ```
///
/// It returns at once, and another thread writes the report. Not every report reaches the UI, so
/// **log the fault too**:
///
/// - Each code is reported at most once a minute, and the latest ten reports are kept.
/// - `message` is cut at 1 KiB, and `details` at 8 KiB.
/// - It does nothing outside a pod, before Numaflow 1.5, or if `/var/numaflow/runtime` is not
///   writable. A report made just before the process exits may be lost.
pub fn report_fault(code: &'static str, message: &str, details: &str) {
    static REPORTER: LazyLock<Mutex<Reporter>> = LazyLock::new(|| {
        let container = Role::from_env().container_type();
        Mutex::new(Reporter::start(RUNTIME_DIR.into(), container))
    });
    let mut reporter = REPORTER.lock();
    reporter.report(Instant::now(), code, message, details);
}

/// Like [`report_fault`], but it waits for the write, as a process that is about to exit must.
pub(crate) fn write_now(code: &'static str, message: &str, details: &str) -> io::Result<()> {
    let container = Role::from_env().container_type();
    let fault = Fault::new(code, message, details);
    write(Path::new(RUNTIME_DIR), container, &fault)
}

/// Creates this container's folder of error files. Call it before the engine can connect: the
/// engine creates the folder when it first sees a crash, and then only its own user can write there.
pub(crate) fn create_folder() {
    let container = Role::from_env().container_type();
    if let Err(error) = folder(Path::new(RUNTIME_DIR), container) {
        tracing::debug!(%error, "cannot create the folder for error files");
    }
}

struct Reporter {
    latest: HashMap<&'static str, Instant>,
    faults: SyncSender<Fault>,
}

struct Fault {
    time: DateTime<Utc>,
    code: &'static str,
    message: String,
    details: String,
}

impl Fault {
    fn new(code: &'static str, message: &str, details: &str) -> Self {
        Self {
            time: Utc::now(),
            code,
            message: truncate(message, MESSAGE_LEN).to_owned(),
            details: truncate(details, DETAILS_LEN).to_owned(),
        }
    }
}

impl Reporter {
    /// The writer has a thread of its own, so that a stalled disk holds up nothing else.
    fn start(runtime_dir: PathBuf, container: &'static str) -> Self {
        let (faults, queue) = sync_channel::<Fault>(FILES);
        let writer = std::thread::Builder::new().name("udsink-faults".into());
        // Without the thread the queue is closed, and reports are dropped.
        let _ = writer.spawn(move || {
            for fault in queue {
                match write(&runtime_dir, container, &fault) {
                    Ok(()) => {}
                    // There is no UI outside a pod, or before Numaflow 1.5.
                    Err(error) if error.kind() == io::ErrorKind::NotFound => {
                        tracing::debug!(%error, "a fault is not shown in Numaflow's UI");
                    }
                    Err(error) => warn_throttled!(
                        %error,
                        folder = ?runtime_dir,
                        "a fault is not shown in Numaflow's UI, as the sink cannot write there"
                    ),
                }
            }
        });
        let latest = HashMap::new();
        Self { latest, faults }
    }

    fn report(&mut self, now: Instant, code: &'static str, message: &str, details: &str) {
        if self.latest.get(code).is_some_and(|&at| now - at < PAUSE) {
            return;
        }
        self.latest.insert(code, now);
        let _ = self.faults.try_send(Fault::new(code, message, details));
    }
}

fn folder(runtime_dir: &Path, container: &str) -> io::Result<PathBuf> {
    let all = shared_dir(runtime_dir, "application-errors", container)?;
    shared_dir(&all, container, container)
}

fn write(runtime_dir: &Path, container: &str, fault: &Fault) -> io::Result<()> {
    let dir = folder(runtime_dir, container)?;
    let entry = serde_json::json!({
        "container": container,
        "timestamp": fault.time.timestamp(),
        "code": fault.code,
        "message": fault.message,
        "details": fault.details,
    });
    // The engine skips a name that starts with `current`, and orders the others by their number.
    let draft = dir.join("current-udsink.tmp");
    let nanos = fault.time.timestamp_nanos_opt().unwrap_or_default();
    fs::write(&draft, entry.to_string())?;
    fs::set_permissions(&draft, Permissions::from_mode(0o644))?;
    fs::rename(&draft, dir.join(format!("{nanos:019}{SUFFIX}")))?;
    prune(&dir)
}

/// Creates a directory that every user can write to, because the engine may run as any user and
/// panics if it cannot write there. The directory is made under another name and renamed once it
/// has its permissions, so a process that is killed halfway leaves no unwritable one.
fn shared_dir(parent: &Path, name: &str, container: &str) -> io::Result<PathBuf> {
    let dir = parent.join(name);
    if dir.is_dir() {
        return Ok(dir);
    }
    let draft = parent.join(format!("current-{container}"));
    let _ = fs::remove_dir(&draft);
    fs::create_dir(&draft)?;
    fs::set_permissions(&draft, Permissions::from_mode(0o777))?;
    if fs::rename(&draft, &dir).is_err() {
        // Another container was first.
        fs::remove_dir(&draft)?;
    }
    Ok(dir)
}

/// Leaves the engine's files alone: they report crashes.
fn prune(dir: &Path) -> io::Result<()> {
    let paths = fs::read_dir(dir)?.flatten().map(|entry| entry.path());
    let is_ours = |path: &PathBuf| path.to_string_lossy().ends_with(SUFFIX);
    let mut ours: Vec<_> = paths.filter(is_ours).collect();
    ours.sort();
    ours.iter().rev().skip(FILES).try_for_each(fs::remove_file)
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};
    use udsink_testkit::wait_for;

    use super::*;

    fn fault(second: i64) -> Fault {
        Fault {
            time: DateTime::from_timestamp(second, 0).unwrap(),
            code: "Down",
            message: "a \"quoted\"\nline".into(),
            details: "why".into(),
        }
    }

    /// What the engine would serve, oldest first.
    fn served(runtime_dir: &Path, container: &str) -> Vec<Value> {
        let dir = runtime_dir.join("application-errors").join(container);
        let mut entries: Vec<_> = fs::read_dir(dir).into_iter().flatten().flatten().collect();
        entries.retain(|entry| !entry.file_name().to_str().unwrap().starts_with("current"));
        entries.sort_by_key(|entry| entry.file_name());
        let read = |entry: &fs::DirEntry| fs::read_to_string(entry.path()).unwrap().parse();
        entries.iter().map(|entry| read(entry).unwrap()).collect()
    }

    #[test]
    fn a_report_has_the_engines_fields_in_folders_that_it_can_write() {
        let root = tempfile::tempdir().unwrap();
        // As a process that was killed halfway leaves it.
        fs::create_dir(root.path().join("current-fb-udsink")).unwrap();
        write(root.path(), "fb-udsink", &fault(1_800_000_000)).unwrap();
        let expected = json!({
            "container": "fb-udsink",
            "timestamp": 1_800_000_000,
            "code": "Down",
            "message": "a \"quoted\"\nline",
            "details": "why",
        });
        assert_eq!(served(root.path(), "fb-udsink"), [expected]);
        let mode = |path| root.path().join(path).metadata().unwrap().permissions();
        assert_eq!(mode("application-errors").mode() & 0o7777, 0o777);
        assert_eq!(mode("application-errors/fb-udsink").mode() & 0o7777, 0o777);
        assert_eq!(fs::read_dir(&root).unwrap().count(), 1);
    }

    #[test]
    fn the_latest_ten_are_kept_beside_the_engines_own() {
        let root = tempfile::tempdir().unwrap();
        let dir = root.path().join("application-errors/udsink");
        fs::create_dir_all(&dir).unwrap();
        fs::write(dir.join("0-0-numa.json"), r#"{"timestamp":0}"#).unwrap();
        (1..=25).for_each(|second| write(root.path(), "udsink", &fault(second)).unwrap());
        let served = served(root.path(), "udsink");
        let times = served.iter().map(|entry| &entry["timestamp"]);
        let times: Vec<_> = times.filter_map(Value::as_i64).collect();
        assert_eq!(times, [0, 16, 17, 18, 19, 20, 21, 22, 23, 24, 25]);
    }

    #[test]
    fn a_missing_runtime_directory_is_not_created() {
        let root = tempfile::tempdir().unwrap();
        let error = write(&root.path().join("runtime"), "udsink", &fault(1)).unwrap_err();
        assert_eq!(error.kind(), io::ErrorKind::NotFound);
        assert_eq!(fs::read_dir(&root).unwrap().count(), 0);
    }

    #[test]
    fn each_code_is_reported_once_a_minute_and_cut() {
        let root = tempfile::tempdir().unwrap();
        let mut reporter = Reporter::start(root.path().into(), "udsink");
        let start = Instant::now();
        (0..1000).for_each(|_| reporter.report(start, "Down", "first", ""));
        reporter.report(start + PAUSE / 2, "Down", "too soon", "");
        reporter.report(start + PAUSE / 2, "Full", "another", "");
        let long = "é".repeat(1 << 20);
        reporter.report(start + PAUSE, "Down", &long, &long);
        let served = wait_for("the last report", || {
            let served = served(root.path(), "udsink");
            (served.last()?["details"] != "").then_some(served)
        });
        let messages: Vec<_> = served.iter().map(|entry| &entry["message"]).collect();
        assert_eq!(messages, ["first", "another", &long[..MESSAGE_LEN]]);
        assert_eq!(served[2]["details"], long[..DETAILS_LEN]);
    }
}
