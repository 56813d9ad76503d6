//! How many calls may be under way: additive increase and multiplicative decrease, as in TCP.

/// Where an adaptive limit starts.
const START: usize = 4;
/// At a known ceiling, one more is tried only after this many round trips, and this many calls.
const PROBE_AFTER: (usize, usize) = (16, 100);

/// Calls are numbered as they start, which tells round trips apart without a clock.
#[derive(Debug)]
pub(super) struct Limit {
    current: usize,
    /// `None` for a limit that stays as it is.
    max: Option<usize>,
    /// The most that the destination is thought to take. Until there is one, the limit doubles.
    ceiling: Option<usize>,
    /// The latest call that took the last free slot. It and those before it used the whole limit.
    filled_by: u64,
    /// The latest call that had started at the last decrease. It says nothing about the new limit.
    decreased_at: u64,
    /// Successes since the limit last changed.
    successes: usize,
    /// Whether a round trip has gone well since the last decrease.
    is_steady: bool,
}

impl Limit {
    pub(super) fn fixed(limit: usize) -> Self {
        Self {
            current: limit,
            max: None,
            ceiling: None,
            filled_by: 0,
            decreased_at: 0,
            successes: 0,
            is_steady: false,
        }
    }

    pub(super) fn adaptive(max: usize) -> Self {
        Self {
            max: Some(max),
            ..Self::fixed(START.min(max))
        }
    }

    pub(super) fn get(&self) -> usize {
        self.current
    }

    /// After an outage, what was learnt before it no longer holds.
    pub(super) fn restart(&mut self) {
        if let Some(max) = self.max {
            *self = Self::adaptive(max);
        }
    }

    /// `in_flight` includes the call, here and below.
    pub(super) fn started(&mut self, call: u64, in_flight: usize) {
        if in_flight >= self.current {
            self.filled_by = call;
        }
    }

    pub(super) fn succeeded(&mut self, call: u64) {
        let Some(max) = self.max else { return };
        if call > self.filled_by || call <= self.decreased_at {
            return;
        }
        self.successes += 1;
        self.is_steady |= self.ceiling.is_some() && self.successes >= self.current;
        let needed = match self.ceiling {
            None => 1,
            Some(ceiling) if ceiling == self.current => {
                ceiling.saturating_mul(PROBE_AFTER.0).max(PROBE_AFTER.1)
            }
            Some(_) => self.current,
        };
        if self.successes >= needed {
            (self.current, self.successes) = (self.current.saturating_add(1).min(max), 0);
        }
    }

    /// The call was throttled or timed out. `latest` is the latest call to have started.
    pub(super) fn overloaded(&mut self, call: u64, in_flight: usize, latest: u64) {
        if self.max.is_none() || call <= self.decreased_at {
            return;
        }
        // A limit that was not in use is not what the destination refused.
        let level = in_flight.clamp(self.current.div_ceil(2), self.current);
        // From a level that has been working, the ceiling is near. Otherwise it may be far below.
        let factor = if self.is_steady { 0.9 } else { 0.7 };
        self.current = ((level as f64 * factor) as usize).max(1);
        self.ceiling = Some((level - 1).max(1));
        (self.decreased_at, self.successes, self.is_steady) = (latest, 0, false);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Starts `demand` calls, or as many as are allowed, of which `capacity` succeed.
    fn round(limit: &mut Limit, latest: &mut u64, demand: usize, capacity: usize) -> usize {
        let (calls, first) = (limit.get().min(demand), *latest + 1);
        for in_flight in 1..=calls {
            *latest += 1;
            limit.started(*latest, in_flight);
        }
        for nth in (0..calls).rev() {
            match nth < capacity {
                true => limit.succeeded(first + nth as u64),
                false => limit.overloaded(first + nth as u64, nth + 1, *latest),
            }
        }
        limit.get()
    }

    fn rounds(mut limit: Limit, len: usize, demand: usize, capacity: usize) -> Vec<usize> {
        let mut latest = 0;
        let round = |_| round(&mut limit, &mut latest, demand, capacity);
        (0..len).map(round).collect()
    }

    #[test]
    fn it_doubles_up_to_its_maximum() {
        assert_eq!(rounds(Limit::adaptive(20), 4, 99, 99), [8, 16, 20, 20]);
    }

    #[test]
    fn it_grows_only_while_it_is_in_use() {
        assert_eq!(rounds(Limit::adaptive(99), 4, 5, 99), [8; 4]);
    }

    #[test]
    fn it_shrinks_once_for_a_round_trip_and_then_probes_seldom() {
        let limits = rounds(Limit::adaptive(99), 100, 99, 8);
        assert_eq!(limits[..6], [8, 16, 11, 7, 8, 9]);
        assert!(limits[6..].iter().all(|limit| (8..=9).contains(limit)));
        assert_eq!(limits[6..].iter().filter(|&&limit| limit == 9).count(), 5);
    }

    #[test]
    fn a_fixed_limit_never_moves() {
        assert_eq!(rounds(Limit::fixed(8), 3, 99, 2), [8; 3]);
    }
}
