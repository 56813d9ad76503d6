use std::{fs, path::PathBuf, process::Command};

use udsink_testkit::binary;

/// A scratch directory in which `udsink check` runs.
pub(crate) struct Scratch(tempfile::TempDir);

impl Scratch {
    pub(crate) fn new() -> Self {
        let dir = tempfile::tempdir().unwrap();
        std::os::unix::fs::symlink(binary("broken-sink"), dir.path().join("sink")).unwrap();
        Self(dir)
    }

    pub(crate) fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    pub(crate) fn write(&self, name: &str, contents: impl AsRef<[u8]>) {
        fs::write(self.path(name), contents).unwrap();
    }

    pub(crate) fn read(&self, name: &str) -> String {
        fs::read_to_string(self.path(name)).unwrap()
    }

    /// A shell that becomes this command line, with `udsink` on its PATH.
    pub(crate) fn command(&self, line: &str) -> Command {
        let udsink = PathBuf::from(env!("CARGO_BIN_EXE_udsink"));
        let mut shell = Command::new("sh");
        shell.args(["-c", &format!(r#"PATH="$0:$PATH"; exec {line}"#)]);
        shell.arg(udsink.parent().unwrap()).current_dir(&self.0);
        shell
    }

    /// What the command line prints, on both outputs, once it has exited with `status`.
    #[track_caller]
    pub(crate) fn run(&self, line: &str, status: i32) -> String {
        let output = self.command(line).output().unwrap();
        let text = String::from_utf8([output.stdout, output.stderr].concat()).unwrap();
        assert_eq!(output.status.code(), Some(status), "{line}\n{text}");
        text
    }

    #[track_caller]
    pub(crate) fn check(&self, words: &str, status: i32) -> String {
        self.run(&format!("udsink check {words}"), status)
    }
}

#[track_caller]
pub(crate) fn has(text: &str, parts: &[&str]) {
    for part in parts {
        assert!(text.contains(part), "no {part:?} in:\n{text}");
    }
}
