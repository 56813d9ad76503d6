use std::fs::{self, File};
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Weak};
use std::time::SystemTime;

use super::file::{self, Class, FOLDER, MAX_BYTES, Name};
use super::key::Key;

/// A file in memory takes whole pages.
const PAGE: usize = 4096;
/// How many files of a class stay when nothing holds them. A reader lists them all for each batch.
const MAX_RELEASED: usize = 512;

/// Leaves reasons in a socket directory, within [`MAX_BYTES`] for each [`Class`].
///
/// To make room it removes the class's oldest files, and those that are [`Held`] last.
#[derive(Debug)]
pub struct Writer {
    folder: PathBuf,
    /// Oldest first.
    files: Vec<Written>,
}

/// Marks a file as still needed, until it is dropped.
#[derive(Debug)]
pub struct Held(Arc<Name>);

#[derive(Debug)]
struct Written {
    name: Name,
    size: usize,
    holder: Weak<Name>,
    is_inherited: bool,
}

impl Written {
    fn is_held(&self) -> bool {
        self.holder.strong_count() > 0
    }
}

impl Writer {
    /// Takes over the files that an earlier process left. It creates nothing yet.
    pub fn new(socket_dir: &Path) -> Self {
        let folder = socket_dir.join(FOLDER);
        let inherit = |name: Name| {
            let len = fs::metadata(name.path(&folder)).map_or(0, |found| found.len());
            Written {
                name,
                size: size(len.min(MAX_BYTES as u64) as usize),
                holder: Weak::new(),
                is_inherited: true,
            }
        };
        let files = file::list(&folder).into_iter().map(inherit).collect();
        Self { folder, files }
    }

    /// Writes one file, whose entries hide any earlier ones with their keys. An empty reason hides
    /// them too, and reads as none.
    ///
    /// # Errors
    ///
    /// The directory is full or cannot be written to.
    pub fn write<'a>(
        &mut self,
        class: Class,
        reasons: impl IntoIterator<Item = (Key, &'a str)>,
    ) -> io::Result<Held> {
        let bytes = file::encode(reasons);
        self.make_room(class, size(bytes.len()));
        match self.create(class, &bytes) {
            Err(error) if error.kind() == io::ErrorKind::StorageFull => {
                // The volume is smaller than the bound, or something else has filled it.
                let may_go = |file: &Written| [class, Class::Failure].contains(&file.name.class);
                self.remove_if(|file| may_go(file) && !file.is_held());
                self.create(class, &bytes)
            }
            written => written,
        }
    }

    /// Removes a file that a later try has outdated.
    pub fn remove(&mut self, held: Held) {
        self.remove_if(|file| file.name == *held.0);
    }

    /// Removes the files of `class` that this writer made, and the folder if they were its last.
    pub fn discard(&mut self, class: Class) {
        let before = self.files.len();
        self.remove_if(|file| file.name.class == class && !file.is_inherited);
        if self.files.len() < before {
            let _ = fs::remove_dir(&self.folder);
        }
    }

    fn make_room(&mut self, class: Class, needed: usize) {
        let of_class = || self.files.iter().filter(|file| file.name.class == class);
        let mut total = needed + of_class().map(|file| file.size).sum::<usize>();
        let mut released = of_class().filter(|file| !file.is_held()).count();
        for is_held in [false, true] {
            self.remove_if(|file| {
                let is_over = total > MAX_BYTES || (!is_held && released > MAX_RELEASED);
                let goes = is_over && file.name.class == class && file.is_held() == is_held;
                if goes {
                    (total, released) = (total - file.size, released.saturating_sub(1));
                }
                goes
            });
        }
    }

    fn remove_if(&mut self, mut goes: impl FnMut(&Written) -> bool) {
        for file in self.files.extract_if(.., |file| goes(file)) {
            let _ = fs::remove_file(file.name.path(&self.folder));
        }
    }

    /// A reader may see the file half written, but asks about its messages only once they have been
    /// answered.
    fn create(&mut self, class: Class, bytes: &[u8]) -> io::Result<Held> {
        // With the time in it, servers that share a directory do not pick the same name.
        let now = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default();
        let last = self.files.last().map_or(0, |file| file.name.number);
        let number = last.saturating_add(1).max(now.as_nanos() as u64);
        let name = Name { number, class };
        let path = name.path(&self.folder);
        let mut file = match File::create_new(&path) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => {
                fs::create_dir(&self.folder).and_then(|()| File::create_new(&path))?
            }
            created => created?,
        };
        file.write_all(bytes)
            .inspect_err(|_| drop(fs::remove_file(&path)))?;
        let held = Held(Arc::new(name));
        self.files.push(Written {
            name,
            size: size(bytes.len()),
            holder: Arc::downgrade(&held.0),
            is_inherited: false,
        });
        Ok(held)
    }
}

fn size(len: usize) -> usize {
    len.max(1).next_multiple_of(PAGE)
}
