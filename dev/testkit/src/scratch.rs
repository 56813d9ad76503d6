//! Directories and child processes.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::{env, fs, thread};

const CHILD: &str = "SINKS_TEST_CHILD";

/// The text of every file under `root`, by its path from there.
pub fn tree(root: impl AsRef<Path>) -> BTreeMap<String, String> {
    let (mut files, mut due) = (BTreeMap::new(), vec![root.as_ref().to_owned()]);
    while let Some(path) = due.pop() {
        if path.is_dir() {
            due.extend(
                fs::read_dir(path)
                    .unwrap()
                    .map(|entry| entry.unwrap().path()),
            );
        } else {
            let name = path.strip_prefix(&root).unwrap().to_str().unwrap();
            files.insert(name.to_owned(), fs::read_to_string(&path).unwrap());
        }
    }
    files
}

/// The files' texts in the order of their names, which for rotated ones is that of time.
pub fn texts(root: impl AsRef<Path>) -> Vec<String> {
    tree(root).into_values().collect()
}

/// Runs the calling test again in a process of its own, where [`in_child`] gives it `directory`.
/// `setup` is for `sh`.
pub fn child(setup: &str, directory: &Path) -> Command {
    let mut command = Command::new("sh");
    command
        .args(["-c", &format!("{setup}\nexec \"$@\""), "sh"])
        .arg(env::current_exe().unwrap())
        .args([
            thread::current().name().unwrap(),
            "--exact",
            "--nocapture",
            "--quiet",
        ])
        .env(CHILD, directory)
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .stderr(Stdio::piped());
    command
}

/// The directory that [`child`] was given, if this process is such a child.
pub fn in_child() -> Option<PathBuf> {
    env::var_os(CHILD).map(PathBuf::from)
}

/// Requires the child's part of the test to run and pass.
#[track_caller]
pub fn pass_in_child(setup: &str, directory: &Path) {
    let output = child(setup, directory).output().unwrap();
    let stderr = String::from_utf8_lossy(&output.stderr);
    let stdout = String::from_utf8_lossy(&output.stdout);
    assert!(stdout.contains(" 1 passed"), "{}\n{stderr}", output.status);
}
