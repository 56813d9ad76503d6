use std::{fmt, str::FromStr};

use crate::contract::CONTAINER_TYPE_VAR;
use crate::sink::v1::Status;

/// The part that a sink container plays in its pod.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Default)]
#[non_exhaustive]
pub enum Role {
    /// Gets every message first.
    #[default]
    Primary,
    /// Gets what the primary sink diverts, and what ran out of retries.
    Fallback,
    /// Gets the primary sink's confirmations.
    OnSuccess,
}

impl Role {
    /// Every role, in the order in which the engine serves them.
    pub const ALL: &[Self] = &[Self::Primary, Self::Fallback, Self::OnSuccess];

    /// This process's role, from `NUMAFLOW_UD_CONTAINER_TYPE`. Any value but those of the
    /// fallback and on-success roles means primary, as it does in Numaflow's own SDKs.
    pub fn from_env() -> Self {
        let container_type = std::env::var_os(CONTAINER_TYPE_VAR).unwrap_or_default();
        Self::ALL
            .iter()
            .copied()
            .find(|role| container_type == role.container_type())
            .unwrap_or_default()
    }

    /// The value of `NUMAFLOW_UD_CONTAINER_TYPE`, which is also the container's name.
    pub const fn container_type(self) -> &'static str {
        match self {
            Self::Primary => "udsink",
            Self::Fallback => "fb-udsink",
            Self::OnSuccess => "ons-udsink",
        }
    }

    /// The name of the socket in the shared directory.
    pub const fn socket_name(self) -> &'static str {
        match self {
            Self::Primary => "sink.sock",
            Self::Fallback => "fb-sink.sock",
            Self::OnSuccess => "ons-sink.sock",
        }
    }

    /// The name of the server-info file in the shared directory.
    pub const fn server_info_name(self) -> &'static str {
        match self {
            Self::Primary => "sinker-server-info",
            Self::Fallback => "fb-sinker-server-info",
            Self::OnSuccess => "ons-sinker-server-info",
        }
    }

    const fn name(self) -> &'static str {
        match self {
            Self::Primary => "primary",
            Self::Fallback => "fallback",
            Self::OnSuccess => "on-success",
        }
    }
}

impl Status {
    /// Whether the engine survives this status from a sink in `role`.
    pub fn is_allowed_from(self, role: Role) -> bool {
        role == Role::Primary || !matches!(self, Self::Fallback | Self::Serve)
    }
}

/// Writes `primary`, `fallback` or `on-success`.
impl fmt::Display for Role {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.name())
    }
}

/// Reads what [`Display`](fmt::Display) writes.
impl FromStr for Role {
    type Err = UnknownRole;

    fn from_str(name: &str) -> Result<Self, UnknownRole> {
        Self::ALL
            .iter()
            .copied()
            .find(|role| role.name() == name)
            .ok_or_else(|| UnknownRole(name.to_owned()))
    }
}

/// A name that is no [`Role`]'s.
#[derive(Debug, thiserror::Error)]
#[error("{0:?} is not a role: the roles are primary, fallback and on-success")]
pub struct UnknownRole(String);
