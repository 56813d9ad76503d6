//! How many messages may be diverted while nothing is stored.

use std::sync::{Arc, LazyLock};

use parking_lot::Mutex;
use tokio::time::Instant;

use crate::telemetry::fault::report_fault;
use crate::telemetry::gauge;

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

/// A token bucket, which a stored message fills. It tells the operator when it runs out.
#[derive(Debug)]
pub(crate) struct Budget {
    sink: Arc<Sink>,
    partition: Option<Arc<str>>,
    /// How much has been used, and when that was worked out. `None` while the budget is full.
    used: Option<(f64, Instant)>,
    is_spent: bool,
}

/// What the budgets of one sink have in common.
#[derive(Debug)]
struct Sink {
    name: String,
    spent_budgets: Mutex<f64>,
}

impl Sink {
    fn add_spent(&self, change: f64) {
        let mut spent = self.spent_budgets.lock();
        *spent += change;
        let labels = [("sink", self.name.as_str())];
        gauge("udsink_divert_budget_spent", &labels, *spent);
    }
}

impl Budget {
    pub(crate) fn new(sink: &str) -> Self {
        let sink = Sink {
            name: sink.to_owned(),
            spent_budgets: Mutex::new(0.0),
        };
        sink.add_spent(0.0);
        Self {
            sink: Arc::new(sink),
            partition: None,
            used: None,
            is_spent: false,
        }
    }

    /// A full budget for one of this sink's partitions.
    pub(crate) fn for_partition(&self, name: Arc<str>) -> Self {
        Self {
            sink: self.sink.clone(),
            partition: Some(name),
            used: None,
            is_spent: false,
        }
    }

    pub(crate) fn has_room(&self) -> bool {
        self.used(Instant::now()) + 1.0 <= *LIMIT
    }

    /// Whether a message has been refused since the budget was last full.
    pub(crate) fn is_spent(&self) -> bool {
        self.is_spent
    }

    /// Whether one more message may be diverted. `kind` is for the report of the first refusal.
    pub(super) fn take(&mut self, kind: &str) -> bool {
        let now = Instant::now();
        let used = self.used(now);
        if used + 1.0 > *LIMIT {
            self.run_out(kind);
            return false;
        }
        // A run of bad data may end with no message being stored after it.
        if used == 0.0 {
            self.refill();
        }
        self.used = Some((used + 1.0, now));
        true
    }

    pub(crate) fn refill(&mut self) {
        self.used = None;
        if self.is_spent {
            self.is_spent = false;
            self.sink.add_spent(-1.0);
        }
    }

    fn used(&self, now: Instant) -> f64 {
        match self.used {
            Some((used, at)) => (used - (now - at).as_secs_f64() * PER_SECOND).max(0.0),
            None => 0.0,
        }
    }

    fn run_out(&mut self, kind: &str) {
        if self.is_spent {
            return;
        }
        self.is_spent = true;
        self.sink.add_spent(1.0);
        let sink = &self.sink.name;
        let partition = self.partition.as_deref();
        let message = format!(
            "{sink} has used up its budget of {} diverted messages with none stored, so it holds \
             the stream. The latest was refused as `{kind}`",
            *LIMIT
        );
        tracing::error!(sink, partition, kind, "{message}. {REMEDY}");
        report_fault("Divert budget spent", &message, REMEDY);
    }
}

impl Drop for Budget {
    fn drop(&mut self) {
        self.refill();
    }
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
