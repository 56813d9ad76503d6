//! How the sinks under test store.

use std::{fs, io::Write};

pub(crate) fn append(name: &str, bytes: &[u8]) {
    let file = fs::File::options().create(true).append(true).open(name);
    file.unwrap().write_all(bytes).unwrap();
}
