//! Updates and deletes: each key must end as its last acknowledged message left it.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::Value;

use crate::scratch::{Run, Scratch};

pub(crate) const CHANGES: &str = r#"{"op": "upsert", "id": {{key}}, "version": {{version}}, "note": {{mark}}}
{"op": "delete", "id": {{key}}, "version": {{version}}}"#;
const SMALL: &str = "--messages 300 --keys 30 --seed 1";

/// Verifies one of the sinks in [`crate::table`].
#[track_caller]
pub(crate) fn verify_table(sink: &str, flags: &str, status: i32) -> Run {
    let scratch = Scratch::new();
    scratch.write("input", CHANGES);
    let flags = format!("--read 'tail -qn1 rows/*' {flags}");
    scratch.verify(&format!("table:{sink}"), &flags, status)
}

/// How many writes were lost, how many are stale, and how many rows came back.
pub(crate) fn wrong(run: &Run) -> [u64; 3] {
    ["lost", "stale", "came_back"].map(|name| run.count(name))
}

#[test]
fn every_key_meets_every_template_and_is_new_in_each_run() {
    let run = || {
        let scratch = Scratch::new();
        let templates = r#"{"value": "{{key}} {{version}} set {{mark}}"}
            {"keys": ["own"], "value": "{{key}} {{version}} delete"}"#;
        scratch.write("input", templates);
        let flags = "--format records --messages 60 --keys 7 --faults 0 --seed 1";
        scratch.verify("lists-keys", flags, 1);

        let mut met = BTreeMap::<_, BTreeSet<_>>::new();
        let mut last = (0, 0);
        for line in scratch.read("out").lines() {
            let words: Vec<_> = line.split(' ').collect();
            let [keys, time, key, version, operation, ..] = words[..] else {
                panic!("{line}");
            };
            assert_eq!(keys, if operation == "set" { key } else { "own" });
            let next: (u64, i32) = (time.parse().unwrap(), version.parse().unwrap());
            assert!(next.0 > last.0 && next.1 > last.1, "{line}");
            last = next;
            let operations = met.entry(key.parse::<i32>().unwrap()).or_default();
            operations.insert(operation.to_owned());
        }
        assert_eq!(Vec::from_iter(met.values().map(BTreeSet::len)), [2; 7]);
        BTreeSet::from_iter(met.into_keys())
    };
    assert!(run().is_disjoint(&run()));
}

#[test]
fn keys_with_different_names_are_different_rows_with_the_same_numbers() {
    let of_table = |name: &str| {
        let table = format!(r#""table": "{name}", "op""#);
        let key = format!("{{{{key:{name}}}}}");
        CHANGES.replace(r#""op""#, &table).replace("{{key}}", &key)
    };
    let verify = |sink, status| {
        let scratch = Scratch::new();
        let templates = [of_table("orders"), of_table("north.users"), CHANGES.into()];
        scratch.write("input", templates.join("\n"));
        let flags = "--read 'tail -qn1 rows/*' --messages 900 --keys 30 --seed 1";
        scratch.verify(sink, flags, status)
    };
    let run = verify("table:compares", 0);
    assert_eq!(run.count("keys"), 90);
    assert_eq!(run.count("found") + run.count("deleted"), 90);

    assert!(verify("table:mixes-tables", 1).count("lost") > 0);
    assert!(verify("table:forgets-deletes", 1).count("came_back") > 0);
}

#[test]
fn a_stale_write_is_told_with_its_key_its_fault_and_its_cause() {
    let scratch = Scratch::new();
    scratch.write("input", CHANGES.lines().next().unwrap());
    let flags = "--read 'tail -qn1 rows/*' --messages 20 --keys 1 --faults 1 --only redeliver";
    let run = scratch.verify("table:last-wins", &format!("{flags} --junit junit"), 1);
    assert_eq!(run.report["verdict"], "stale");
    let key = &run.report["losses"][0]["keys"][0];
    assert!(scratch.path(&format!("rows/{key}")).exists());
    run.says(&format!(
        "1 stale near the redeliver at message 20: key {key}"
    ))
    .says("keeps whichever message of a key came last");
    assert!(scratch.read("junit").contains(r#"type="stale""#));
}

#[test]
fn a_lost_write_is_not_called_stale() {
    let run = verify_table("drops-some", SMALL, 1);
    assert!(matches!(wrong(&run), [(1..), 0, 0]), "{}", run.out);
}

#[test]
fn a_delete_that_had_no_effect_is_lost() {
    let run = verify_table("ignores-deletes", SMALL, 1);
    assert_eq!(wrong(&run), [run.count("deleted"), 0, 0]);
    let causes = run.each("losses", "/cause");
    let is_of_deletes = |cause: &Value| cause.to_string().contains("only deletes were lost");
    assert!(causes.iter().all(is_of_deletes), "{}", run.out);
}

#[test]
fn an_earlier_mark_beside_the_last_one_is_stale() {
    let scratch = Scratch::new();
    scratch.write("input", CHANGES.lines().next().unwrap());
    let run = scratch.verify("table:compares", &format!("{SMALL} --read 'cat rows/*'"), 1);
    assert!(matches!(wrong(&run), [0, (1..), 0]), "{}", run.out);
    run.says("adds a row where it should replace one");
}

#[test]
fn an_old_message_is_not_bad_data() {
    let run = verify_table("diverts-old", SMALL, 1);
    assert_eq!(run.report["verdict"], "diverted");
    run.says("the destination already has what replaced it");
    verify_table("diverts-old", &format!("{SMALL} --allow-diverted"), 0);
}

#[test]
fn a_sink_that_only_keeps_order_passes_without_redeliveries() {
    verify_table("last-wins", &format!("{SMALL} --skip redeliver"), 0);
}

#[test]
fn a_key_stays_on_one_stream() {
    let flags = format!("{SMALL} --skip redeliver --streams 4 --faults 0");
    verify_table("last-wins", &flags, 0);
}

#[test]
fn a_destination_that_shows_writes_late_is_read_until_the_redeliveries_show() {
    // Each reading prints the rows as they were at the reading before it.
    let read = "cat shown; tail -qn1 rows/* >shown";
    for (sink, status) in [("table:compares", 0), ("table:last-wins", 1)] {
        let scratch = Scratch::new();
        scratch.write("input", CHANGES);
        scratch.write("shown", "");
        let flags = format!("{SMALL} --faults 1 --only redeliver --settle 1s --read '{read}'");
        scratch.verify(sink, &flags, status);
    }
}
