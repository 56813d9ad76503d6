//! Where a new project gets the SDK.

use std::path::PathBuf;

use anyhow::Context;
use clap::ValueHint;
use serde_json::json;

use super::source::Source;

const VERSION: &str = env!("CARGO_PKG_VERSION");

#[derive(clap::Args)]
#[group(multiple = false)]
pub(super) struct Sdk {
    /// Depend on this checkout of udsink [default: the source that this command was installed from]
    #[arg(long, value_name = "DIR", value_hint = ValueHint::DirPath)]
    sdk_path: Option<PathBuf>,

    /// Depend on this git repository of udsink
    #[arg(long, value_name = "URL", value_hint = ValueHint::Url, value_parser = git_url)]
    sdk_git: Option<String>,

    /// Depend on the published crate
    #[arg(long)]
    sdk_published: bool,
}

fn git_url(text: &str) -> Result<String, &'static str> {
    if !text.contains("://") {
        return Err("cargo needs a URL that starts with https://, ssh:// or file://");
    }
    Ok(text.to_owned())
}

impl Sdk {
    pub(super) fn source(&self) -> anyhow::Result<Source> {
        match (&self.sdk_path, self.sdk_git.clone()) {
            (Some(path), _) => Source::checkout(path),
            (_, Some(url)) => Ok(Source::Git { url, rev: None }),
            _ if self.sdk_published => Ok(Source::Registry),
            _ => Source::of_this_command().context(
                "the source that this udsink was built from is not here, so say where the project \
                 gets the SDK: add --sdk-path DIR for a checkout, --sdk-git URL, or --sdk-published",
            ),
        }
    }
}

pub(super) fn blanks(source: &Source) -> Vec<(&'static str, String)> {
    let mut docker_copy = String::new();
    let mut docker_flag = String::new();
    // A JSON string is a TOML string too.
    let dependency = match source {
        Source::Path(root) => {
            let mut escaped = root.clone();
            for special in ["\\", "$", "\"", "'"] {
                escaped = escaped.replace(special, &format!("\\{special}"));
            }
            docker_copy = format!(
                "# The SDK's checkout, which `docker build` is given as a second context.\n\
                     COPY --from=udsink-checkout {}\n",
                json!(["/", escaped])
            );
            let context = format!("udsink-checkout={root}");
            docker_flag = format!("--build-context {} ", shell_words::quote(&context));
            let path = json!(format!("{root}/sdk"));
            format!("version = \"{VERSION}\", path = {path}")
        }
        Source::Git { url, rev } => {
            let rev = rev.as_ref().map(|rev| format!(", rev = {}", json!(rev)));
            format!(
                "version = \"{VERSION}\", git = {}{}",
                json!(url),
                rev.unwrap_or_default()
            )
        }
        Source::Registry => format!("version = \"{VERSION}\""),
    };
    vec![
        ("dependency", dependency),
        ("docker_copy", docker_copy),
        ("docker_flag", docker_flag),
        ("rust_version", env!("CARGO_PKG_RUST_VERSION").to_owned()),
    ]
}
