//! `udsink new`: writes a project that works as it is.

mod name;
mod sdk;
mod source;

use std::path::{Path, PathBuf};
use std::{fs, io::Write, process::ExitCode};

use anyhow::{Context, ensure};
use clap::ValueHint;

use self::{name::Name, sdk::Sdk};
use crate::terminal;

const EXAMPLES: &str = "\
Examples:
  udsink new orders-sink
  udsink new sinks/orders-sink --sdk-path ~/src/udsink";

macro_rules! template {
    ($path:literal, $source:literal) => {
        ($path, include_str!(concat!("../../template/", $source)))
    };
}

/// Each file's path and text. Some are kept under another name, on which cargo or git would
/// not act.
const TEMPLATE: [(&str, &str); 10] = [
    template!("Cargo.toml", "Cargo.toml.in"),
    template!(".gitignore", "gitignore"),
    template!(".dockerignore", "gitignore"),
    template!("Dockerfile", "Dockerfile"),
    template!("README.md", "README.md"),
    template!("claim.yaml", "claim.yaml"),
    template!("monovertex.yaml", "monovertex.yaml"),
    template!("sample.jsonl", "sample.jsonl"),
    template!("src/lib.rs", "lib.rs"),
    template!("src/main.rs", "main.rs"),
];

#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub(crate) struct Args {
    /// A new or empty directory. Its name also names the crate, the image and the MonoVertex
    #[arg(value_name = "NAME", value_hint = ValueHint::DirPath)]
    dir: PathBuf,

    #[command(flatten)]
    sdk: Sdk,
}

pub(crate) fn run(args: Args) -> anyhow::Result<ExitCode> {
    let dir = &args.dir;
    let name = Name::of(dir)?;
    let source = args.sdk.source()?;
    let mut blanks = sdk::blanks(&source);
    blanks.extend(name.blanks());
    // This one is for `udsink verify` to fill.
    blanks.push(("mark", "{{mark}}".to_owned()));

    let shown = dir.display();
    let free = !dir.exists() || fs::read_dir(dir).is_ok_and(|mut files| files.next().is_none());
    ensure!(
        free,
        "{shown} exists, and is not an empty directory: choose another name"
    );
    for (path, text) in TEMPLATE {
        let path = dir.join(path);
        create(&path, &fill(text, &blanks))
            .with_context(|| format!("cannot write {}", path.display()))?;
    }

    let cd = shell_words::quote(&shown.to_string()).into_owned();
    terminal::say(format_args!(
        "Created {shown}, with the SDK from {source}. Try it:\n\n  cd {cd}\n  cargo test\n  \
         udsink run --input sample.jsonl --format records --fallback 'cargo run' -- cargo run"
    ));
    Ok(ExitCode::SUCCESS)
}

/// Fills each `{{blank}}` in one pass, so that what the user wrote is never taken for one.
fn fill(text: &str, blanks: &[(&str, String)]) -> String {
    let mut pieces = text.split("{{");
    let mut filled = pieces.next().unwrap_or_default().to_owned();
    for piece in pieces {
        let (blank, rest) = piece.split_once("}}").expect("a blank is closed");
        let found = blanks.iter().find(|(name, _)| *name == blank);
        let (_, value) = found.expect("a blank is known");
        filled.extend([value, rest]);
    }
    filled
}

fn create(path: &Path, text: &str) -> std::io::Result<()> {
    fs::create_dir_all(path.parent().unwrap_or(path))?;
    fs::File::create_new(path)?.write_all(text.as_bytes())
}
