use udsink_proto::Role;

use super::{Kind, Outcome};
use crate::telemetry::warn_throttled;

/// Replaces an outcome that would stop the engine if a sink in `role` gave it.
pub(crate) fn enforce_role(outcome: &mut Outcome, role: Role) {
    let reason = match outcome.0 {
        _ if role == Role::Primary => return,
        // One image often serves in both roles.
        Kind::OnSuccess(_) => return *outcome = Outcome::success(),
        Kind::Fallback(_) => only_primary("FALLBACK", role),
        Kind::Serve(_) => only_primary("SERVE", role),
        _ => return,
    };
    warn_throttled!("{reason}");
    *outcome = Outcome::failure(reason);
}

fn only_primary(status: &str, role: Role) -> String {
    format!(
        "the handler gave {status}, which only the primary sink may, and this is the {role} sink"
    )
}
