use std::fs::{self, File};
use std::io::{self, BufWriter, Write};
use std::path::{Path, PathBuf};
use std::{sync::Arc, time::Duration};

use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use tokio::sync::Mutex;
use udsink::{BoxError, convert::Bytes, window::Closed};
use udsink_crash_test::{Fault, names};

use crate::injector::{Injector, Site};

/// Writes each try at a window to a file of its own, so that the audit can compare them. It does not
/// sync, since the test cuts no power.
#[derive(Clone)]
pub(crate) struct Handler {
    dir: PathBuf,
    injector: Injector,
    /// In one that acks early, the file that it has reported as done, and will finish with the next.
    behind: Option<Arc<Mutex<Option<Unfinished>>>>,
}

/// Is finished when it is dropped.
struct Unfinished(PathBuf);

impl Drop for Unfinished {
    fn drop(&mut self) {
        fs::rename(&self.0, self.0.with_extension("done")).expect("the file is there");
    }
}

impl Handler {
    pub(crate) fn new(dir: &Path, injector: Injector, acks_early: bool) -> io::Result<Self> {
        fs::create_dir_all(dir.join(names::WINDOWS))?;
        Ok(Self {
            dir: dir.to_owned(),
            injector,
            behind: acks_early.then(Arc::default),
        })
    }

    pub(crate) async fn deliver(self, window: Closed<Bytes>) -> Result<(), BoxError> {
        let name = format!("{}.{}.part", window.id(), window.attempt());
        let path = self.dir.join(names::WINDOWS).join(name);
        let mut file = BufWriter::with_capacity(1 << 16, File::create(&path)?);
        let mut items = window.items();
        while let Some(item) = items.next().await? {
            if let Some(fault) = self.injector.due(&item.value, Site::Handler) {
                file.flush()?;
                inject(fault).await?;
            }
            file.write_all(&item.value)?;
            file.write_all(b"\n")?;
        }
        file.flush()?;
        match self.behind {
            Some(behind) => *behind.lock().await = Some(Unfinished(path)),
            None => drop(Unfinished(path)),
        }
        Ok(())
    }
}

async fn inject(fault: Fault) -> Result<(), BoxError> {
    let signal = match fault {
        Fault::FlushKill => Signal::SIGKILL,
        Fault::FlushTerminate => Signal::SIGTERM,
        Fault::FlushPanic => panic!("an injected panic"),
        _ => return Err("an injected failure".into()),
    };
    // Batches go on meanwhile.
    tokio::time::sleep(Duration::from_millis(20)).await;
    kill(Pid::this(), signal)?;
    std::future::pending().await
}
