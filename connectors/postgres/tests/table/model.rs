//! Random changes end as they do when psql applies them one at a time.

use udsink::ResponseType::Success;

use crate::helpers::{cluster, send, sink, table};

/// `a` is required, `b` has a default, and `c` is restricted by the case.
const COLUMNS: &str = "id int PRIMARY KEY, v int, a int NOT NULL, b int DEFAULT 77, c int";

/// The model: one change, as a person would write it. It says whether the change was valid.
const APPLY: &str = "
    CREATE FUNCTION apply(change text) RETURNS bool LANGUAGE plpgsql AS $$
    DECLARE fields jsonb = ltrim(change, '-'); old model; new model;
    BEGIN
        SELECT * INTO old FROM model WHERE id = (fields ->> 'id')::int;
        new = jsonb_populate_record(CASE WHEN FOUND THEN old ELSE (0, 0, NULL, 77, NULL)::model END, fields);
        IF change LIKE '-%' THEN
            DELETE FROM model WHERE id = new.id AND v <= new.v;
        ELSIF old.id IS NULL THEN
            INSERT INTO model SELECT new.*;
        ELSE
            UPDATE model SET v = new.v, a = new.a, b = new.b, c = new.c WHERE id = new.id AND v <= new.v;
        END IF;
        RETURN true;
    EXCEPTION WHEN integrity_constraint_violation THEN
        RETURN false;
    END $$";

struct Random(u64);

impl Random {
    fn below(&mut self, limit: u64) -> u64 {
        self.0 = self
            .0
            .wrapping_mul(6_364_136_223_846_793_005)
            .wrapping_add(1);
        (self.0 >> 33) % limit
    }

    fn change(&mut self, step: u64) -> String {
        let sign = if self.below(10) == 0 { "-" } else { "" };
        let id = self.below(150);
        let mut change = format!(r#"{sign}{{"id":{id},"v":{}"#, step + self.below(200));
        for (name, absent_of_ten) in [("a", 1), ("b", 5), ("c", 5)] {
            if self.below(10) < absent_of_ten {
                continue;
            }
            let value = match self.below(2000) {
                0..200 if name != "a" => "null".to_owned(),
                number => number.to_string(),
            };
            change += &format!(r#","{name}":{value}"#);
        }
        change + "}"
    }
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn random_changes_end_as_if_applied_in_turn() {
    let cluster = cluster("SELECT");
    for (seed, rule) in [(1, ""), (2, "UNIQUE"), (3, "UNIQUE")] {
        cluster.query(&format!(
            "DROP TABLE IF EXISTS t, model CASCADE; DROP FUNCTION IF EXISTS apply;
            CREATE TABLE t ({COLUMNS} {rule}); CREATE TABLE model ({COLUMNS} {rule}); {APPLY}"
        ));
        let sink = sink(table(&cluster).version("v"));
        let mut random = Random(seed);
        for batch in 0..3 {
            let changes = Vec::from_iter((0..600).map(|step| random.change(batch * 600 + step)));
            let outcomes = send(&sink, &changes).await;
            let valid = cluster.query(&format!(
                "SELECT apply(change) FROM unnest(ARRAY['{}']) AS change",
                changes.join("','")
            ));
            for ((change, outcome), valid) in changes.iter().zip(outcomes).zip(valid.lines()) {
                let is_stored = outcome.response_type() == Success;
                assert_eq!(
                    is_stored,
                    valid == "t",
                    "seed {seed}: {change}: {outcome:?}"
                );
            }
            let rows = |name| cluster.query(&format!("TABLE {name} ORDER BY id"));
            assert_eq!(rows("t"), rows("model"), "seed {seed}");
        }
    }
}
