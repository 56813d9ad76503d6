use udsink_proto::Role;

use super::{Kind, Outcome};
use crate::telemetry::warn_throttled;

/// Replaces an outcome that would stop the engine, or make it lose the message.
pub(crate) fn enforce_role(outcome: &mut Outcome, role: Role, retry_count: Option<u32>) {
    let reason = match outcome.0 {
        Kind::Nack(_) if retry_count.is_none() => {
            "the handler gave NACK, but this message has no retry_count, so the engine is older \
             than 1.8.2 and would take that for success: upgrade Numaflow"
                .to_owned()
        }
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
