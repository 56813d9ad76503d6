use udsink_proto::Role;

use super::{Kind, Outcome};
use crate::telemetry::warn_throttled;

/// Replaces an outcome that would stop the engine if a sink in `role` gave it.
pub(crate) fn enforce_role(outcome: &mut Outcome, role: Role) {
    if role == Role::Primary {
        return;
    }
    let status = match outcome.0 {
        Kind::Fallback(_) => "FALLBACK",
        Kind::Serve(_) => "SERVE",
        Kind::OnSuccess(_) => {
            // One image often serves in both roles.
            *outcome = Outcome::success();
            return;
        }
        _ => return,
    };
    let reason = format!(
        "the handler gave {status}, which only the primary sink may, and this is the {role} sink"
    );
    warn_throttled!("{reason}");
    *outcome = Outcome::failure(reason);
}
