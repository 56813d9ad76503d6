//! Lists the manual's pages, so that a new one cannot be left out.

use std::path::{Path, PathBuf};
use std::{env, fs, io};

fn main() -> io::Result<()> {
    let root = Path::new(env!("CARGO_MANIFEST_DIR")).join("../..");
    println!("cargo::rerun-if-changed=../../docs");
    println!("cargo::rerun-if-changed=../../connectors");
    let readmes = [
        "",
        "cli/",
        "conformance-tests/",
        "proto/",
        "sdk/",
        "sdk/core/",
        "sdk/telemetry/",
    ];
    let mut pages = Vec::from(readmes.map(|dir| format!("{dir}README.md")));
    for entry in fs::read_dir(root.join("connectors"))? {
        pages.push(format!(
            "connectors/{}/README.md",
            entry?.file_name().display()
        ));
    }
    for entry in fs::read_dir(root.join("docs"))? {
        pages.push(format!("docs/{}", entry?.file_name().display()));
    }
    let modules = pages.iter().filter_map(|page| {
        let name = page
            .strip_suffix(".md")?
            .replace(['/', '-'], "_")
            .to_lowercase();
        Some(format!(
            "#[doc = include_str!({:?})]\nmod {name} {{}}\n",
            root.join(page)
        ))
    });
    let out = PathBuf::from(env::var_os("OUT_DIR").unwrap_or_default());
    fs::write(out.join("pages.rs"), modules.collect::<String>())
}
