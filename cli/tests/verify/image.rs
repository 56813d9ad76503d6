//! `--image`, on an image that holds only this test program and its libraries.

use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::process::Command;

use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use udsink_testkit::wait_for;

use crate::{scratch::Scratch, sinks};

/// Its id. It is removed when dropped.
struct Image(String);

impl Image {
    fn new() -> Self {
        let program = std::env::current_exe().unwrap();
        let program = program.to_str().unwrap();
        let entry = serde_json::to_string(&[&[program][..], &sinks::ARGS].concat()).unwrap();
        let script = r#"tar -ch "$0" $(ldd "$0" | grep -o '/[^ ]*') |
            docker import --change "ENTRYPOINT $1" --change 'WORKDIR /data' -"#;
        Self(output(
            Command::new("sh").args(["-c", script, program, &entry]),
        ))
    }

    fn command(&self, scratch: &Scratch, sink: &str, flags: &str) -> Command {
        fs::create_dir(scratch.path("data")).unwrap();
        fs::set_permissions(scratch.path("data"), Permissions::from_mode(0o777)).unwrap();
        let image = format!("--image {} --volume data:/data", self.0);
        scratch.command(&format!("{image} --env VERIFY_SINK={sink} {flags}"))
    }

    fn containers(&self) -> String {
        let filter = format!("--filter=ancestor={}", self.0);
        output(Command::new("docker").args(["ps", "--all", "--quiet", &filter]))
    }
}

impl Drop for Image {
    fn drop(&mut self) {
        let _ = Command::new("docker").args(["rmi", &self.0]).output();
    }
}

#[track_caller]
fn output(command: &mut Command) -> String {
    let output = command.output().unwrap();
    assert!(output.status.success(), "{output:?}");
    String::from_utf8(output.stdout).unwrap().trim().to_owned()
}

#[test]
#[ignore = "needs Docker"]
fn an_image_is_verified_and_leaves_no_container() {
    let image = Image::new();
    let verify = |scratch: &Scratch, sink, flags: &str, status| {
        let run = scratch.ended(
            image.command(scratch, sink, flags).output().unwrap(),
            status,
        );
        assert_eq!(image.containers(), "");
        run
    };

    let scratch = Scratch::new();
    let proxy = format!("--proxy http://{}", scratch.destination());
    let flags = format!("{proxy} --env DESTINATION={{{{proxy}}}} --outage 50ms --messages 300");
    let flags = flags + " --env TIME_OUT_MS=500";
    let run = verify(&scratch, "http", &flags, 0);
    assert_eq!(run.each("faults", "/kind").len(), 14);
    assert_eq!(run.report["notes"], serde_json::json!([]));

    let flags = "--read 'cat data/out' --faults 2 --only kill-after-ack --seed 1";
    let run = verify(&Scratch::new(), "acks-early", flags, 1);
    run.says("still in its memory");
    assert!(run.count("found") > 0);

    let scratch = Scratch::new();
    let child = image.command(&scratch, "hangs", "").spawn().unwrap();
    wait_for("a batch", || scratch.path("data/hanging").metadata().ok());
    kill(Pid::from_raw(child.id().cast_signed()), Signal::SIGINT).unwrap();
    let run = scratch.ended(child.wait_with_output().unwrap(), 1);
    run.says("interrupted");
    assert_eq!(image.containers(), "");
}
