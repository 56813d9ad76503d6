use std::collections::BTreeMap;

use semver::{Version, VersionReq};
use serde::{Deserialize, Serialize};

use crate::role::Role;

const END: &str = "U+005C__END__";

/// The file in which a sink introduces itself. The engine takes a missing key as empty.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct ServerInfo {
    /// `uds`.
    pub protocol: String,
    /// `rust`, `go`, `java` or `python`. The engine only warns of any other.
    pub language: String,
    /// The version of Numaflow's own SDK for that language that the sink matches.
    pub version: String,
    /// The oldest engine that may run the sink: `1.4.0-z` means 1.4.0 or later.
    pub minimum_numaflow_version: String,
    /// Anything else.
    pub metadata: Option<BTreeMap<String, String>>,
}

/// Why the engine would refuse a server-info file.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum ServerInfoError {
    /// The end marker is missing, or is not the very end.
    #[error("server-info must end with `{END}`, with no newline after it")]
    Unterminated,
    /// What precedes the marker is not the JSON that the engine reads.
    #[error("server-info is not the JSON object that the engine reads: {0}")]
    Json(#[from] serde_json::Error),
    /// A key that should hold a version does not.
    #[error("server-info has {value:?} as its `{key}`, which is not a version such as 1.4.0")]
    NotAVersion {
        /// The key.
        key: &'static str,
        /// What it holds.
        value: String,
    },
    /// The SDK is older than the engine's floor.
    #[error("the engine refuses {language} SDK {version} as the {role} sink: use {floor} or later")]
    TooOld {
        /// The SDK's language.
        language: String,
        /// The version that it reports.
        version: String,
        /// The role that it was checked for.
        role: Role,
        /// The least version for that role.
        floor: String,
    },
}

impl ServerInfo {
    /// Reads a file's contents as the engine does.
    pub fn parse(contents: &[u8]) -> Result<Self, ServerInfoError> {
        let json = contents
            .strip_suffix(END.as_bytes())
            .ok_or(ServerInfoError::Unterminated)?;
        Ok(serde_json::from_slice(json)?)
    }

    /// The file's contents, end marker included.
    pub fn encode(&self) -> String {
        format!("{}{END}", serde_json::json!(self))
    }

    /// Applies the engine's version checks for a sink in `role`.
    pub fn check(&self, role: Role) -> Result<(), ServerInfoError> {
        let not_a_version = |key, value: &str| ServerInfoError::NotAVersion {
            key,
            value: value.to_owned(),
        };
        let minimum = &self.minimum_numaflow_version;
        let release = minimum.strip_suffix("-z").unwrap_or(minimum);
        if !minimum.is_empty() && VersionReq::parse(&format!(">={release}")).is_err() {
            return Err(not_a_version("minimum_numaflow_version", minimum));
        }

        let language = self.language.to_ascii_lowercase();
        let Some(floor) = floor(&language, role).filter(|_| !self.version.is_empty()) else {
            return Ok(());
        };
        let version = self.version.trim_start_matches('v');
        let version = match language.as_str() {
            "python" => python_version(version),
            _ => Version::parse(version).ok(),
        };
        if version.ok_or_else(|| not_a_version("version", &self.version))? < floor {
            return Err(ServerInfoError::TooOld {
                language,
                version: self.version.clone(),
                role,
                floor: floor.to_string(),
            });
        }
        Ok(())
    }
}

fn floor(language: &str, role: Role) -> Option<Version> {
    let (minor, patch) = match (language, role == Role::OnSuccess) {
        ("rust", false) => (2, 0),
        ("rust", true) => (4, 0),
        ("go" | "java" | "python", false) => (9, 0),
        ("go" | "java", true) => (10, 2),
        ("python", true) => (11, 1),
        _ => return None,
    };
    Some(Version::new(0, minor, patch))
}

/// As much of PEP 440 as decides a comparison with a floor: the release, and whether it is final.
fn python_version(text: &str) -> Option<Version> {
    let suffix = text.trim_start_matches(|c: char| c.is_ascii_digit() || c == '.');
    let release = text.strip_suffix(suffix)?.trim_end_matches('.');
    let mut parts = release.split('.').map(|part| part.parse().ok());
    let mut part = || parts.next().unwrap_or(Some(0));
    let mut version = Version::new(part()?, part()?, part()?);
    if !(suffix.is_empty() || suffix.starts_with("post") || suffix.starts_with('+')) {
        version.pre = "pre".parse().ok()?;
    }
    Some(version)
}
