//! Where files may be kept, and who may read them.
#![cfg(all(feature = "dead-letters", target_os = "linux"))]

use std::fs::{self, Permissions};
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::Path;

use tempfile::{tempdir, tempdir_in};
use udsink::sinks::{DeadLetters, Files, Format};

use crate::scratch::{in_child, pass_in_child, store};

const POD: &str = "export KUBERNETES_SERVICE_HOST=unused NUMAFLOW_POD=pod";

fn errors(dir: &Path) -> Vec<String> {
    let errors = [
        Files::by_key(dir.join("new/deep"), Format::Lines).err(),
        Files::single(dir.join("out"), Format::Lines).err(),
        DeadLetters::new(dir).err(),
    ];
    Vec::from_iter(errors.iter().flatten().map(ToString::to_string))
}

#[test]
fn in_a_pod_a_directory_in_memory_is_refused_even_through_a_link() {
    let Some(dir) = in_child() else {
        let memory = tempdir_in("/dev/shm").unwrap();
        let dir = tempdir().unwrap();
        symlink(&memory, dir.path().join("link")).unwrap();
        return pass_in_child(POD, &dir.path().join("link"));
    };
    let errors = errors(&dir);
    assert_eq!(errors.len(), 3);
    for error in errors {
        assert!(error.contains("is on a file system in memory"), "{error}");
        assert!(error.contains("UDSINK_ALLOW_EPHEMERAL_STORAGE=true"));
    }
}

#[test]
fn it_is_taken_outside_a_pod_or_if_the_operator_allows_it() {
    if let Some(dir) = in_child() {
        return assert_eq!(errors(&dir), [""; 0]);
    }
    for change in [
        "unset KUBERNETES_SERVICE_HOST",
        "unset NUMAFLOW_POD",
        "export UDSINK_ALLOW_EPHEMERAL_STORAGE=true",
    ] {
        let memory = tempdir_in("/dev/shm").unwrap();
        pass_in_child(&format!("{POD}; {change}"), memory.path());
    }
}

#[tokio::test]
async fn dead_letters_are_closed_to_other_users_whatever_the_umask() {
    let Some(dir) = in_child() else {
        return pass_in_child("umask 0", &tempdir().unwrap().path().join("dead"));
    };
    let sink = DeadLetters::new(&dir).unwrap().rotate_at(1);
    // A file that everyone may read, which ends in half a line.
    let path = dir.join("dead-letters.jsonl");
    fs::write(&path, "{}\n{").unwrap();
    fs::set_permissions(&path, Permissions::from_mode(0o664)).unwrap();
    store(&sink, ["1", "2"]).await;

    let mode = |path: &Path| path.metadata().unwrap().permissions().mode() & 0o777;
    let files = fs::read_dir(&dir).unwrap();
    let modes = Vec::from_iter(files.map(|entry| mode(&entry.unwrap().path())));
    assert_eq!((mode(&dir), modes), (0o770, vec![0o660; 4]));
}

#[tokio::test]
async fn files_are_closed_to_other_users_unless_they_are_world_readable() {
    let Some(dir) = in_child() else {
        return pass_in_child("umask 022", tempdir().unwrap().path());
    };
    let open = || Files::by_key(&dir, Format::Lines).unwrap();
    let mode = |name| dir.join(name).metadata().unwrap().permissions().mode() & 0o777;
    let send =
        async |sink: Files, keys: &[&str]| store(&sink, [crate::scratch::keyed(keys, "x")]).await;

    send(open(), &["a", "all"]).await;
    send(open().latest_only(), &["a", "latest"]).await;
    assert_eq!(
        ["a", "a/all.txt", "a/latest.txt"].map(mode),
        [0o750, 0o640, 0o640]
    );

    send(open().world_readable(), &["b", "all"]).await;
    assert_eq!(["b", "b/all.txt"].map(mode), [0o755, 0o644]);
    send(open(), &["b", "all"]).await;
    assert_eq!(mode("b/all.txt"), 0o640);
}
