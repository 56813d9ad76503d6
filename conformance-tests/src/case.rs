use std::{fmt, str::FromStr};

use futures_util::future::BoxFuture;
use serde::Serialize;
use udsink_proto::Role;

use crate::probe::{Probe, Tried};

/// Which cases to run.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Default, Serialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum Profile {
    /// For a real sink. It assumes nothing about what the sink decides.
    #[default]
    Sink,
    /// For an SDK, through a scripted sink that is written on it. It has every case.
    Sdk,
}

/// Writes `sink` or `sdk`.
impl fmt::Display for Profile {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Sink => "sink",
            Self::Sdk => "sdk",
        })
    }
}

/// Reads what [`Display`](fmt::Display) writes.
impl FromStr for Profile {
    type Err = UnknownProfile;

    fn from_str(name: &str) -> Result<Self, Self::Err> {
        match name {
            "sink" => Ok(Self::Sink),
            "sdk" => Ok(Self::Sdk),
            _ => Err(UnknownProfile(name.to_owned())),
        }
    }
}

/// A name that is no [`Profile`]'s.
#[derive(Debug, thiserror::Error)]
#[error("{0:?} is not a profile: the profiles are sink and sdk")]
pub struct UnknownProfile(String);

/// How much a rule matters.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "UPPERCASE")]
pub enum Level {
    /// The engine stops, hangs or loses data otherwise.
    Must,
    /// The engine carries on. A breach fails only a [strict](crate::Check::strict) check.
    Should,
}

/// Writes `MUST` or `SHOULD`.
impl fmt::Display for Level {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Must => "MUST",
            Self::Should => "SHOULD",
        })
    }
}

pub(crate) type Body = for<'a> fn(&'a mut Probe) -> BoxFuture<'a, Tried>;

/// One rule of the protocol, with the experiment that tests it.
#[derive(Debug, Serialize)]
#[non_exhaustive]
pub struct Case {
    /// Its stable name, such as `batch/500`.
    pub id: &'static str,
    /// How much it matters.
    pub level: Level,
    /// The smallest profile that has it.
    pub profile: Profile,
    /// What the sink has to do.
    pub rule: &'static str,
    /// What happens in a cluster otherwise.
    pub otherwise: &'static str,
    #[serde(skip)]
    pub(crate) body: Body,
}

impl Case {
    /// The role that it is about. Any other case runs in the first role of the check.
    pub(crate) fn role(&self) -> Option<Role> {
        let (name, _) = self.id.strip_prefix("role/")?.split_once('/')?;
        name.parse().ok()
    }
}

/// Declares a module's `CASES`: `Profile Level "id" => function, "rule", "otherwise";`.
macro_rules! cases {
    ($($profile:ident $level:ident $id:literal => $body:expr, $rule:literal, $otherwise:expr;)+) => {
        pub(super) const CASES: &[crate::Case] = &[$(crate::Case {
            id: $id,
            level: crate::Level::$level,
            profile: crate::Profile::$profile,
            rule: $rule,
            otherwise: $otherwise,
            body: |probe| Box::pin($body(probe)),
        }),+];
    };
}
pub(crate) use cases;
