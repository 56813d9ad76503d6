//! A name that cargo, Docker and Kubernetes all take.

use std::path::Path;

use anyhow::{Context, ensure};

/// Kubernetes allows 63 characters, and Numaflow adds to the name.
const LONGEST: usize = 40;

/// Rust's keywords and own crates, cargo's build directories, and the project's dependencies.
const TAKEN: &str = "abstract as async await become box break const continue crate do dyn else \
    enum extern false final fn for gen if impl in let loop macro match mod move mut override priv \
    pub ref return self static struct super trait true try type typeof unsafe unsized use virtual \
    where while yield alloc core proc_macro std test build deps examples incremental \
    serde serde_json tokio tracing tracing_subscriber udsink udsink_core udsink_files \
    udsink_proto";

pub(super) struct Name(String);

impl Name {
    pub(super) fn of(dir: &Path) -> anyhow::Result<Self> {
        let dir = std::path::absolute(dir)?;
        let name = dir.file_name().context("the path must end in a name")?;
        let name = name.to_string_lossy();
        let is_word = |word: &str| {
            !word.is_empty()
                && word
                    .bytes()
                    .all(|c| c.is_ascii_lowercase() || c.is_ascii_digit())
        };
        ensure!(
            name.len() <= LONGEST
                && name.starts_with(|c: char| c.is_ascii_lowercase())
                && name.split(['-', '_']).all(is_word),
            "{name:?} cannot name a crate, an image and a MonoVertex. Use up to {LONGEST} \
             lower-case letters and digits, a letter first, with `-` between words: `orders-sink`"
        );
        let library = name.replace('-', "_");
        ensure!(
            TAKEN.split(' ').all(|taken| taken != library),
            "Rust, cargo or a dependency uses the name `{name}`: try `{name}-sink`"
        );
        Ok(Self(name.into_owned()))
    }

    pub(super) fn blanks(&self) -> [(&'static str, String); 3] {
        [
            ("name", self.0.clone()),
            ("library", self.0.replace('-', "_")),
            ("resource", self.0.replace('_', "-")),
        ]
    }
}
