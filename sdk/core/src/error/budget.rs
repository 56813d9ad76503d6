//! How many messages may be diverted while nothing is stored.

use std::sync::LazyLock;

use tokio::time::Instant;

use crate::telemetry::fault::report_fault;

const VARIABLE: &str = "UDSINK_DIVERT_LIMIT";
const DEFAULT_LIMIT: f64 = 1000.0;
const PER_SECOND: f64 = 1.0;
pub(super) const REMEDY: &str = "When every message is refused, the usual cause is a wrong URL, \
    token or schema. If the messages really are bad, raise UDSINK_DIVERT_LIMIT or set it to `none`";

static LIMIT: LazyLock<f64> = LazyLock::new(|| {
    let value = std::env::var_os(VARIABLE).unwrap_or_default();
    parse(&value.to_string_lossy()).unwrap_or_else(|| {
        tracing::error!(
            "{VARIABLE} must be a whole number or `none`, but is {value:?}: using {DEFAULT_LIMIT}"
        );
        DEFAULT_LIMIT
    })
});

fn parse(text: &str) -> Option<f64> {
    match text.trim() {
        "" => Some(DEFAULT_LIMIT),
        none if none.eq_ignore_ascii_case("none") => Some(f64::INFINITY),
        number => number.parse::<u64>().ok().map(|limit| limit as f64),
    }
}

/// A token bucket, which a stored message fills.
#[derive(Debug)]
pub(crate) struct Budget {
    /// How many usual budgets this one is as large as.
    scale: f64,
    /// How much has been used, and when that was worked out. `None` while the budget is full.
    used: Option<(f64, Instant)>,
    is_spent: bool,
}

impl Default for Budget {
    fn default() -> Self {
        Self::times(1.0)
    }
}

impl Budget {
    pub(crate) fn times(scale: f64) -> Self {
        Self {
            scale,
            used: None,
            is_spent: false,
        }
    }

    fn limit(&self) -> f64 {
        *LIMIT * self.scale
    }

    /// Whether one more message may be diverted. The first refusal is reported to the operator.
    pub(crate) fn take(&mut self, sink: &str, partition: Option<&str>, kind: &str) -> bool {
        let now = Instant::now();
        let (used, at) = self.used.unwrap_or((0.0, now));
        let used = (used - (now - at).as_secs_f64() * PER_SECOND * self.scale).max(0.0);
        let is_allowed = used + 1.0 <= self.limit();
        self.used = Some((used + f64::from(is_allowed), now));
        if !is_allowed && !self.is_spent {
            report_spent(sink, partition, kind, self.limit());
        }
        // A run of bad data may end with no message being stored after it.
        self.is_spent = !is_allowed || (self.is_spent && used > 0.0);
        is_allowed
    }

    pub(crate) fn refill(&mut self) {
        *self = Self::times(self.scale);
    }

    /// Whether a message has been refused since the budget was last full.
    pub(crate) fn is_spent(&self) -> bool {
        self.is_spent
    }
}

/// Tells the operator that a budget has run out.
fn report_spent(sink: &str, partition: Option<&str>, kind: &str, limit: f64) {
    let message = format!(
        "{sink} has used up its budget of {limit} diverted messages with none stored, so it holds the \
         stream. The latest was refused as `{kind}`"
    );
    tracing::error!(sink, partition, kind, "{message}. {REMEDY}");
    report_fault("Divert budget spent", &message, REMEDY);
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_limit_is_a_number_or_none() {
        let limits = ["", " 50\n", "0", "None", "-1", "1e3", "off"].map(parse);
        let valid = [1000.0, 50.0, 0.0, f64::INFINITY].map(Some);
        assert_eq!((&limits[..4], &limits[4..]), (&valid[..], &[None; 3][..]));
    }
}
