use std::{path::PathBuf, time::Duration};

use udsink_proto::{Role, sink::v1::sink_request::Request};

use crate::{case::Profile, launch::Subject};

pub(super) const DEFAULT_TIMEOUT: Duration = Duration::from_secs(30);

/// A run of the suite against one sink. Most setters are the flags of `udsink check`.
///
/// A pattern is a case's id, or a group such as `batch`, and may have the wildcards `*` and `?`.
#[derive(Debug, Clone)]
#[must_use = "a check does nothing until it is run"]
pub struct Check {
    pub(super) subject: Subject,
    pub(super) socket_dir: Option<PathBuf>,
    pub(super) profile: Profile,
    pub(super) input: Option<Vec<Request>>,
    pub(super) repeat_flags: Vec<(String, String)>,
    pub(super) only: Vec<String>,
    pub(super) skip: Vec<String>,
    pub(super) known_failing: Option<PathBuf>,
    pub(super) roles: Vec<Role>,
    pub(super) timeout: Duration,
    pub(super) strict: bool,
}

impl Check {
    /// The `sink` profile, in the primary role, with a built-in payload.
    pub fn new(subject: Subject) -> Self {
        Self {
            subject,
            socket_dir: None,
            profile: Profile::default(),
            input: None,
            repeat_flags: Vec::new(),
            only: Vec::new(),
            skip: Vec::new(),
            known_failing: None,
            roles: Vec::new(),
            timeout: DEFAULT_TIMEOUT,
            strict: false,
        }
    }

    /// Which cases to run.
    pub fn profile(mut self, profile: Profile) -> Self {
        self.profile = profile;
        self
    }

    /// Adds a flag to the `udsink check` command that the report gives for repeating a failed
    /// case. Use it to name the file that the [`messages`](Self::messages) came from.
    pub fn repeat_with(mut self, flag: impl Into<String>, value: impl ToString) -> Self {
        self.repeat_flags.push((flag.into(), value.to_string()));
        self
    }

    /// Runs only the cases that match this pattern, or that of another call.
    pub fn only(mut self, pattern: impl Into<String>) -> Self {
        self.only.push(pattern.into());
        self
    }

    /// Skips the cases that match this pattern.
    pub fn skip(mut self, pattern: impl Into<String>) -> Self {
        self.skip.push(pattern.into());
        self
    }

    /// Expects the cases in this file to fail: one pattern a line, with `#` before a comment.
    /// One of them that passes fails the check.
    pub fn known_failing(mut self, file: impl Into<PathBuf>) -> Self {
        self.known_failing = Some(file.into());
        self
    }

    /// The roles in which the sink will be deployed. The default is the primary role alone, and
    /// every role in the `sdk` profile.
    pub fn roles(mut self, roles: impl IntoIterator<Item = Role>) -> Self {
        self.roles = roles.into_iter().collect();
        self
    }

    /// The time limit of each case, the sink's start included. The default is 30 s.
    pub fn timeout(mut self, limit: Duration) -> Self {
        self.timeout = limit;
        self
    }

    /// Whether a broken SHOULD fails the check.
    pub fn strict(mut self, strict: bool) -> Self {
        self.strict = strict;
        self
    }

    /// Where the sink puts its socket, if it does not follow `UDSINK_SOCKET_DIR`.
    pub fn socket_dir(mut self, dir: impl Into<PathBuf>) -> Self {
        self.socket_dir = Some(dir.into());
        self
    }

    /// The roles to check, in the engine's order.
    pub(super) fn checked_roles(&self) -> Vec<Role> {
        let checked = |role: &Role| match (&self.roles[..], self.profile) {
            ([], Profile::Sink) => *role == Role::Primary,
            ([], Profile::Sdk) => true,
            (roles, _) => roles.contains(role),
        };
        Role::ALL.iter().copied().filter(checked).collect()
    }
}
