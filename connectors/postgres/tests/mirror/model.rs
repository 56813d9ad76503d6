//! A source database that makes random changes, and sends the events that Debezium would.

use std::collections::{BTreeMap, HashMap};

use fastrand::Rng;
use serde_json::{Value, json};

use crate::support::PLACEHOLDER;

pub(crate) const TABLES: &str = "
    CREATE TABLE parents (id int PRIMARY KEY, v int NOT NULL, note text NOT NULL);
    CREATE TABLE children (
        id int REFERENCES parents ON DELETE CASCADE, n int, v int NOT NULL, note text NOT NULL,
        PRIMARY KEY (id, n)
    );";

/// A parent's id, and a child's number.
type Key = (u32, Option<u32>);

#[derive(Clone, Copy, PartialEq, Eq, Debug)]
pub(crate) enum Delivery {
    /// In commit order, with replays, to a user for whom the mirror checks foreign keys.
    Checked,
    /// Each table in order, with replays, and with missed changes that a later snapshot repairs.
    Lossy,
    /// In any order at all.
    Shuffled,
}

pub(crate) struct Event {
    pub(crate) json: Value,
    pub(crate) is_child: bool,
    /// Whether it comes only as a replay, if at all.
    pub(crate) is_missed: bool,
}

pub(crate) struct Source {
    pub(crate) events: Vec<Event>,
    rng: Rng,
    delivery: Delivery,
    /// Each row's `v` and `note`.
    rows: BTreeMap<Key, (u32, u32)>,
    /// Where the last transaction that locked a key committed.
    unlocked_at: HashMap<Key, u64>,
    /// The end of the log, and a position that no open transaction began before.
    end: u64,
    horizon: u64,
    previous_commit: Option<u64>,
    lsn: u64,
    time: u64,
    has_missed: bool,
}

impl Source {
    pub(crate) fn run(seed: u64, delivery: Delivery) -> Self {
        let mut source = Self {
            events: Vec::new(),
            rng: Rng::with_seed(seed),
            delivery,
            rows: (0..4).map(|id| ((id, None), (0, 0))).collect(),
            unlocked_at: HashMap::new(),
            end: 10_000,
            horizon: 0,
            previous_commit: None,
            lsn: 0,
            time: 0,
            has_missed: false,
        };
        source.new_stream();
        for _ in 0..source.rng.u32(2..50) {
            match source.rng.u32(0..20) {
                0 => source.new_stream(),
                1 | 2 => source.snapshot_in_stream(),
                _ => source.transaction(),
            }
        }
        if source.has_missed {
            source.new_stream();
            source.delivery = Delivery::Checked;
            source.transaction();
        }
        source
    }

    /// As `support::rows` gives them.
    pub(crate) fn rows(&self, is_child: bool) -> String {
        let mut rows = Vec::new();
        for (&(id, n), (v, note)) in &self.rows {
            match n {
                Some(n) if is_child => rows.push(format!("({id},{n},{v},n{note})")),
                None if !is_child => rows.push(format!("({id},{v},n{note})")),
                _ => {}
            }
        }
        rows.sort();
        rows.join(" ")
    }

    /// Debezium starts with no offsets. Whatever was open during an earlier snapshot has ended.
    fn new_stream(&mut self) {
        self.horizon = self.end;
        self.end += 1000;
        self.time += 3_600_000;
        self.previous_commit = None;
        self.snapshot(self.end, false);
    }

    fn snapshot_in_stream(&mut self) {
        let is_incremental = self.rng.bool();
        if is_incremental {
            // The signal that closes its window is a transaction too.
            self.commit();
            self.snapshot(self.end + 8, true);
            self.commit();
        } else if let Some(paused_at) = self.previous_commit {
            self.snapshot(paused_at, false);
        }
    }

    fn snapshot(&mut self, lsn: u64, is_incremental: bool) {
        self.lsn = lsn;
        let mut keys = Vec::from_iter(self.rows.keys().copied());
        keys.sort_by_key(|key| key.1.is_some());
        for key in keys {
            let event = self.send("r", key, false);
            if is_incremental {
                event.json["source"]["lsn"] = Value::Null;
            }
        }
    }

    fn transaction(&mut self) {
        self.time += 1000;
        // Half were open while others committed, or while a snapshot was taken.
        let head_start = self.rng.u64(0..2) * self.rng.u64(1..3000);
        self.lsn = self.horizon.max(self.end - head_start);
        let mut locked = Vec::new();
        for _ in 0..self.rng.u32(1..5) {
            let id = self.rng.u32(0..6);
            let has_parent = self.rows.contains_key(&(id, None));
            let n = (has_parent && self.rng.bool()).then(|| self.rng.u32(0..2));
            self.change((id, n), &mut locked);
        }
        self.commit();
        self.unlocked_at
            .extend(locked.into_iter().map(|key| (key, self.end)));
    }

    fn commit(&mut self) {
        self.end = self.end.max(self.lsn) + 1000;
        self.previous_commit = Some(self.end);
    }

    fn change(&mut self, key: Key, locked: &mut Vec<Key>) {
        let mut family = vec![key];
        if key.1.is_none() {
            family.extend([(key.0, Some(0)), (key.0, Some(1))]);
        }
        family.retain(|key| self.rows.contains_key(key));
        let fresh = (self.rng.u32(..1_000_000), self.rng.u32(..1_000_000));
        let new_id = self.rng.u32(0..6);
        let is_checked = self.delivery == Delivery::Checked;
        let can_move = key.1.is_none()
            && !self.rows.contains_key(&(new_id, None))
            && (family.len() == 1 || !is_checked);
        match (self.rows.get(&key).copied(), self.rng.u32(0..25)) {
            (_, 0) => self.truncate(locked),
            (None, _) => self.write("c", key, fresh, false, locked),
            (Some(_), 1..5) => {
                for &key in family.iter().rev() {
                    self.lock(&[key], locked);
                    self.send("d", key, false);
                    self.rows.remove(&key);
                }
            }
            (Some(_), 5..14) if can_move => {
                for key in family {
                    self.change_key(key, (new_id, key.1), locked);
                }
            }
            (Some((_, note)), 5..20) => self.write("u", key, (fresh.0, note), true, locked),
            (Some(_), _) => self.write("u", key, fresh, false, locked),
        }
    }

    fn write(&mut self, op: &str, key: Key, row: (u32, u32), keeps: bool, locked: &mut Vec<Key>) {
        self.lock(&[key], locked);
        self.rows.insert(key, row);
        let is_missed = self.delivery == Delivery::Lossy && self.rng.u32(0..30) == 0;
        self.has_missed |= is_missed;
        self.send(op, key, keeps).is_missed = is_missed;
    }

    fn change_key(&mut self, old: Key, new: Key, locked: &mut Vec<Key>) {
        self.lock(&[old, new], locked);
        self.send("d", old, false);
        let row = self.rows.remove(&old).unwrap();
        self.rows.insert(new, row);
        // A large value can follow its row only if the two halves come in order.
        self.send("c", new, self.delivery != Delivery::Shuffled);
    }

    fn truncate(&mut self, locked: &mut Vec<Key>) {
        let all = (0..6).flat_map(|id| [(id, None), (id, Some(0)), (id, Some(1))]);
        self.lsn = self.lsn.max(self.end);
        self.lock(&Vec::from_iter(all), locked);
        if self.delivery != Delivery::Checked && self.rng.bool() {
            self.rows.clear();
            self.send("t", (0, None), false);
        }
        self.rows.retain(|key, _| key.1.is_none());
        self.send("t", (0, Some(0)), false);
    }

    /// Waits for the transactions that had these keys, and takes the next position.
    fn lock(&mut self, keys: &[Key], locked: &mut Vec<Key>) {
        let free = keys
            .iter()
            .filter_map(|key| self.unlocked_at.get(key))
            .max();
        self.lsn = self.lsn.max(free.copied().unwrap_or(0)) + 1;
        locked.extend(keys);
    }

    fn send(&mut self, op: &str, key: Key, lacks_note: bool) -> &mut Event {
        let (v, note) = self.rows.get(&key).copied().unwrap_or_default();
        let mut row = json!({"id": key.0, "v": v, "note": format!("n{note}")});
        if lacks_note {
            row["note"] = PLACEHOLDER.into();
        }
        if let Some(n) = key.1 {
            row["n"] = n.into();
        }
        let is_child = key.1.is_some();
        let previous_commit = self.previous_commit.map(|lsn| lsn.to_string());
        let source = json!({
            "table": if is_child { "children" } else { "parents" },
            "lsn": self.lsn,
            "sequence": json!([previous_commit, self.lsn.to_string()]).to_string(),
            "ts_ms": self.time,
        });
        let side = if op == "d" { "before" } else { "after" };
        self.events.push(Event {
            json: json!({"op": op, "source": source, side: row}),
            is_child,
            is_missed: false,
        });
        self.events.last_mut().unwrap()
    }
}
