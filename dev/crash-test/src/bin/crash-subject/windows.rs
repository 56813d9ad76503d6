use std::fs::{self, File};
use std::io::{self, BufWriter, Write};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use tokio::sync::Mutex;
use udsink::{BoxError, convert::Bytes, window::Closed};
use udsink_crash_test::names;

use crate::mischief::obey;

/// Writes each try at a window to a file of its own, so that the audit can compare them. It does not
/// sync, since the test cuts no power.
#[derive(Clone)]
pub(crate) struct Handler {
    dir: PathBuf,
    /// In a hasty one, the file that it has reported as done, and will finish with the next.
    behind: Option<Arc<Mutex<Option<Unfinished>>>>,
}

/// Is finished when it is dropped.
struct Unfinished(PathBuf);

impl Drop for Unfinished {
    fn drop(&mut self) {
        fs::rename(&self.0, self.0.with_extension("done")).expect("the file is there");
    }
}

/// Marks the time in which the handler runs.
struct Flushing(PathBuf);

impl Drop for Flushing {
    fn drop(&mut self) {
        let _ = fs::remove_file(&self.0);
    }
}

impl Handler {
    pub(crate) fn new(dir: &Path, is_hasty: bool) -> io::Result<Self> {
        fs::create_dir_all(dir.join(names::WINDOWS))?;
        Ok(Self {
            dir: dir.to_owned(),
            behind: is_hasty.then(Arc::default),
        })
    }

    pub(crate) async fn deliver(self, window: Closed<Bytes>) -> Result<(), BoxError> {
        let flushing = Flushing(self.dir.join(names::FLUSHING));
        File::create(&flushing.0)?;
        let name = format!("{}.{}.part", window.id(), window.attempt());
        let path = self.dir.join(names::WINDOWS).join(name);
        let mut file = BufWriter::with_capacity(1 << 16, File::create(&path)?);
        let (mut items, mut written) = (window.items(), 0);
        while let Some(item) = items.next().await? {
            if written == window.len() / 2 {
                file.flush()?;
                self.take_order().await?;
            }
            file.write_all(&item.value)?;
            file.write_all(b"\n")?;
            written += 1;
        }
        file.flush()?;
        match self.behind {
            Some(behind) => *behind.lock().await = Some(Unfinished(path)),
            None => drop(Unfinished(path)),
        }
        Ok(())
    }

    async fn take_order(&self) -> Result<(), BoxError> {
        let path = self.dir.join(names::ORDER);
        let Ok(order) = fs::read_to_string(&path) else {
            return Ok(());
        };
        fs::remove_file(path)?;
        if order == "hang" {
            std::future::pending::<()>().await;
        }
        obey(Some(&order))
    }
}
