//! What the workspace's own process-level tests share.

mod example;
mod mock;
pub mod postgres;
pub mod registry;
pub mod scratch;
mod search_node;

use std::path::PathBuf;
use std::process::Command;
use std::time::{Duration, Instant};

pub use example::{Example, Run};
pub use mock::{Mock, Received};
pub use search_node::SearchNode;

/// A binary of another package, as `cargo test --workspace` has built it.
///
/// `UDSINK_BINARIES` names another folder to look in, for a build that keeps its tests apart.
#[track_caller]
pub fn binary(name: &str) -> PathBuf {
    let test = std::env::current_exe().expect("a test knows its own path");
    let profile = test.ancestors().nth(2).expect("a test runs in `deps`");
    let folder = std::env::var_os("UDSINK_BINARIES").map_or(profile.into(), PathBuf::from);
    let path = folder.join(name);
    assert!(
        path.exists(),
        "{name} is not built: test with `--workspace`, or run `cargo build --workspace` first"
    );
    path
}

/// The `udsink` command.
#[track_caller]
pub fn udsink() -> Command {
    Command::new(binary("udsink"))
}

/// Polls until `probe` gives a value. The limit only keeps a broken test from hanging.
#[track_caller]
pub fn wait_for<T>(what: &str, mut probe: impl FnMut() -> Option<T>) -> T {
    let start = Instant::now();
    loop {
        if let Some(value) = probe() {
            return value;
        }
        assert!(
            start.elapsed() < Duration::from_secs(120),
            "gave up waiting for {what}"
        );
        std::thread::sleep(Duration::from_millis(5));
    }
}
