//! Where the SDK can be had, and where this command came from.

use std::path::Path;
use std::{env, fmt, fs};

use anyhow::Context;

const BUILT_IN: &str = env!("CARGO_MANIFEST_DIR");

pub(super) enum Source {
    Registry,
    /// The root of a checkout.
    Path(String),
    Git {
        url: String,
        rev: Option<String>,
    },
}

impl Source {
    /// A checkout, given its root or one of its crates.
    pub(super) fn checkout(path: &Path) -> anyhow::Result<Self> {
        let shown = path.display();
        let path = path
            .canonicalize()
            .with_context(|| format!("--sdk-path {shown}"))?;
        let is_root = |dir: &&Path| {
            ["sdk", "proto"]
                .iter()
                .all(|name| dir.join(name).join("Cargo.toml").is_file())
        };
        let root = path.ancestors().take(3).find(is_root).with_context(|| {
            format!("--sdk-path {shown} is not a checkout of udsink, which has sdk/ and proto/")
        })?;
        let root = root.to_str().context("cargo needs a path that is UTF-8")?;
        Ok(Self::Path(root.to_owned()))
    }

    /// The source that this command was installed or built from, whose SDK its template fits.
    pub(super) fn of_this_command() -> Option<Self> {
        // Only a crate that `cargo package` has made has this file.
        let packaged = || Path::new(BUILT_IN).join("Cargo.toml.orig").exists();
        Self::installed()
            .or_else(|| packaged().then_some(Self::Registry))
            .or_else(|| Self::checkout(Path::new(BUILT_IN)).ok())
    }

    /// What `cargo install` noted beside its `bin` directory, unless that is a path.
    fn installed() -> Option<Self> {
        let this = env::current_exe().ok()?;
        let notes = fs::read(this.parent()?.with_file_name(".crates2.json")).ok()?;
        let notes: serde_json::Value = serde_json::from_slice(&notes).ok()?;
        let package = concat!(env!("CARGO_PKG_NAME"), " ", env!("CARGO_PKG_VERSION"), " (");
        let mut installs = notes["installs"].as_object()?.keys();
        let source = installs.find_map(|id| id.strip_prefix(package)?.strip_suffix(')'))?;
        match source.split_once('+')? {
            ("registry" | "sparse", _) => Some(Self::Registry),
            // Such as `URL?branch=main#COMMIT`.
            ("git", location) => Some(Self::Git {
                url: location.split(['?', '#']).next()?.to_owned(),
                rev: location.rsplit_once('#').map(|(_, rev)| rev.to_owned()),
            }),
            _ => None,
        }
    }
}

impl fmt::Display for Source {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Registry => f.write_str("the published crate"),
            Self::Path(location) | Self::Git { url: location, .. } => f.write_str(location),
        }
    }
}
