//! Which rule to break.

use std::sync::LazyLock;

use udsink_proto::Role;

/// Whether this is the rule to break.
pub(crate) fn fault(id: &str) -> bool {
    static FAULT: LazyLock<Option<String>> = LazyLock::new(|| std::env::args().nth(1));
    FAULT.as_deref() == Some(id)
}

/// The same, for the rule of this name in this process's role.
pub(crate) fn role_fault(name: &str) -> bool {
    fault(&format!("role/{}/{name}", Role::from_env()))
}

pub(crate) fn setting(name: &str) -> Option<u64> {
    std::env::var(name).ok()?.parse().ok()
}
