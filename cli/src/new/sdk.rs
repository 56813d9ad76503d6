//! Where a new project gets the SDK.

use std::path::{Path, PathBuf};

use anyhow::Context;
use clap::ValueHint;
use serde_json::json;

const VERSION: &str = env!("CARGO_PKG_VERSION");

#[derive(clap::Args)]
#[group(multiple = false)]
pub(super) struct Sdk {
    /// Depend on this checkout of udsink, not on the published crate
    #[arg(long, value_name = "DIR", value_hint = ValueHint::DirPath)]
    sdk_path: Option<PathBuf>,

    /// Depend on this git repository of udsink, not on the published crate
    #[arg(long, value_name = "URL", value_hint = ValueHint::Url, value_parser = git_url)]
    sdk_git: Option<String>,
}

fn git_url(text: &str) -> Result<String, &'static str> {
    match text.contains("://") {
        true => Ok(text.to_owned()),
        false => Err("cargo needs a URL that starts with https://, ssh:// or file://"),
    }
}

impl Sdk {
    pub(super) fn blanks(&self) -> anyhow::Result<Vec<(&'static str, String)>> {
        let (mut docker_copy, mut docker_flag) = (String::new(), String::new());
        // A JSON string is a TOML string too.
        let dependency = match (&self.sdk_path, &self.sdk_git) {
            (Some(path), _) => {
                let root = checkout(path)?;
                let escaped = (["\\", "$", "\"", "'"].iter())
                    .fold(root.clone(), |path, c| path.replace(c, &format!("\\{c}")));
                docker_copy = format!(
                    "# The SDK's checkout, which `docker build` is given as a second context.\n\
                     COPY --from=udsink-checkout {}\n",
                    json!(["/", escaped])
                );
                let context = format!("udsink-checkout={root}");
                docker_flag = format!("--build-context {} ", shell_words::quote(&context));
                let path = json!(format!("{root}/sdk"));
                format!("{{ version = \"{VERSION}\", path = {path} }}")
            }
            (_, Some(url)) => format!("{{ version = \"{VERSION}\", git = {} }}", json!(url)),
            _ => format!("\"{VERSION}\""),
        };
        Ok(vec![
            ("dependency", dependency),
            ("docker_copy", docker_copy),
            ("docker_flag", docker_flag),
            ("rust_version", env!("CARGO_PKG_RUST_VERSION").to_owned()),
        ])
    }
}

/// The root of the checkout, given that or its `sdk` directory.
fn checkout(path: &Path) -> anyhow::Result<String> {
    let shown = path.display();
    let path = (path.canonicalize()).with_context(|| format!("--sdk-path {shown}"))?;
    let is_root = |dir: &&Path| {
        ["sdk", "proto"]
            .iter()
            .all(|name| dir.join(name).join("Cargo.toml").is_file())
    };
    let root = (path.ancestors().take(2).find(is_root)).with_context(|| {
        format!("--sdk-path {shown} is not a checkout of udsink, which has sdk/ and proto/")
    })?;
    let root = root.to_str().context("cargo needs a path that is UTF-8")?;
    Ok(root.to_owned())
}
