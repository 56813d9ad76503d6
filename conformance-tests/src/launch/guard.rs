use std::io::Write;
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Child, Command, Stdio};

use super::error::Error;

/// Cleans up once its input closes. The last line that it read names the process group.
const SCRIPT: &str = r#"
while read -r line; do group=$line; done
[ -n "$group" ] && kill -s KILL -- "-$group"
[ -n "$1" ] && docker rm --force --volumes "$1"
[ -n "$2" ] && rm -rf -- "$2"
"#;

/// A shell that kills a process group, and removes a container and a temporary directory, when
/// this value is dropped or this program dies. No destructor or signal handler runs after SIGKILL,
/// and a library may not take over its caller's Ctrl-C; but the system always closes a pipe.
#[derive(Debug)]
pub(super) struct Guard(Child);

impl Guard {
    pub(super) fn new(container: Option<&str>, temporary: Option<&Path>) -> Result<Self, Error> {
        Command::new("/bin/sh")
            .args(["-c", SCRIPT, "udsink-guard", container.unwrap_or_default()])
            .arg(temporary.unwrap_or(Path::new("")))
            .stdin(Stdio::piped())
            .stdout(Stdio::null())
            .stderr(Stdio::null())
            // Out of the terminal's group, so that it outlives a Ctrl-C.
            .process_group(0)
            .spawn()
            .map(Self)
            .map_err(|cause| Error::Spawn {
                program: "/bin/sh".into(),
                cause,
            })
    }

    /// Names the group to kill. `None` spares a number that the system may give out again.
    pub(super) fn watch(&mut self, group: Option<i32>) {
        let line = group.map_or_else(|| "\n".to_owned(), |group| format!("{group}\n"));
        if let Some(input) = &mut self.0.stdin {
            // It fails only if somebody killed the guard.
            let _ = input.write_all(line.as_bytes());
        }
    }
}

impl Drop for Guard {
    fn drop(&mut self) {
        // Waiting closes the input first.
        let _ = self.0.wait();
    }
}
