//! Who can read the store.

use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use udsink::window::{Window, Windowed};
use udsink::{convert, testing};

use crate::window_rig::{copy_of, names};

#[track_caller]
fn assert_closed_to_others(path: &Path) {
    let mode = path.metadata().unwrap().permissions().mode();
    assert_eq!(mode & 0o007, 0, "{path:?} has mode {mode:o}");
}

#[tokio::test]
async fn a_new_store_and_an_old_one_are_closed_to_other_users() {
    let parent = tempfile::tempdir().unwrap();
    let new = parent.path().join("state");
    let old = copy_of(Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/window/version-2"));
    for name in names(&old) {
        fs::set_permissions(old.path().join(name), Permissions::from_mode(0o644)).unwrap();
    }
    for dir in [&new, old.path()] {
        let sink = Windowed::open(dir, Window::count(9), convert::utf8, async |_| Ok(()));
        let sink = sink.await.unwrap();
        // The stop deletes the log, so the second round checks one that was made anew.
        for _ in 0..2 {
            testing::send(&sink, ["a"]).await;
            assert_closed_to_others(&dir.join("windows.sqlite"));
            assert_closed_to_others(&dir.join("windows.sqlite-wal"));
            udsink::Sinker::close_sink(&sink).await;
        }
    }
    assert_closed_to_others(&new);
}
