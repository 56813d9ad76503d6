//! Holds the source, the help texts and the manual to one list of metrics.

use std::collections::BTreeSet;
use std::fs::read_to_string;

use regex_lite::Regex;
use udsink::testing::request;

use crate::subject::{Subject, free_address, get, send};

const SDK: &str = env!("CARGO_MANIFEST_DIR");
const CATALOG: &str = "telemetry/src/catalog.rs";

pub(crate) fn manual() -> String {
    read_to_string(format!("{SDK}/../docs/operating.md")).unwrap()
}

pub(crate) fn alerts() -> String {
    read_to_string(format!("{SDK}/../docs/alerts.yml")).unwrap()
}

/// The name and the type in each row of the manual's tables.
pub(crate) fn rows() -> Vec<(String, String)> {
    let row = Regex::new(r"(?m)^\| `(udsink_\w+)[^|]*\| (\w+) \|").unwrap();
    let cells = |row: regex_lite::Captures<'_>| (row[1].to_owned(), row[2].to_owned());
    row.captures_iter(&manual()).map(cells).collect()
}

/// The strings that are shaped like a metric's name, in the catalog or outside it.
fn names(in_catalog: bool) -> BTreeSet<String> {
    // With a colon after it, it is a key in JSON.
    let name = Regex::new(r#""(udsink_\w+)"[^:]"#).unwrap();
    let sdk = glob::Pattern::escape(SDK);
    let patterns =
        ["core", "telemetry", "../connectors/*"].map(|dir| format!("{sdk}/{dir}/src/**/*.rs"));
    let files = patterns
        .iter()
        .flat_map(|pattern| glob::glob(pattern).unwrap())
        .map(Result::unwrap);
    let files = files.filter(|file| file.ends_with(CATALOG) == in_catalog);
    let source: String = files.map(|file| read_to_string(file).unwrap()).collect();
    let found = name.captures_iter(&source);
    let mut names: BTreeSet<_> = found.map(|found| found[1].to_owned()).collect();
    // This one is a group of a message's metadata.
    names.remove("udsink_stage");
    names
}

#[test]
fn every_metric_of_the_source_is_in_the_catalog_and_once_in_the_manual() {
    let recorded = names(false);
    assert!(recorded.contains("udsink_messages_total"));
    let rows: Vec<_> = rows().into_iter().map(|(name, _)| name).collect();
    let listed = BTreeSet::from_iter(rows.clone());
    assert_eq!(listed.len(), rows.len(), "a metric has two rows");
    for (place, names) in [(CATALOG, names(true)), ("docs/operating.md", listed)] {
        let odd: Vec<_> = recorded.symmetric_difference(&names).collect();
        assert!(odd.is_empty(), "the source and {place} differ in {odd:?}");
    }
}

#[test]
fn the_manuals_queries_name_only_metrics_that_exist() {
    let recorded = names(false);
    let queries = manual() + &alerts();
    for name in Regex::new(r"udsink_\w+").unwrap().find_iter(&queries) {
        let name = name.as_str().trim_end_matches("_bucket");
        assert!(recorded.contains(name), "{name}");
    }
}

#[tokio::test]
async fn every_metric_is_served_with_a_help_text() {
    let address = free_address();
    let (_subject, mut stream) = Subject::start(&[("METRICS_LISTEN", &address)]).await;
    let record = |(name, kind)| request(format!("{kind} {name}")).id(name);
    send(&mut stream, rows().into_iter().map(record)).await;
    let page = get(format!("http://{address}/metrics")).await.unwrap();
    for (name, kind) in rows() {
        assert_eq!(kind == "counter", name.ends_with("_total"), "{name}");
        let head = format!(r"# HELP {name} \S.*\n# TYPE {name} {kind}\n");
        let heads = Regex::new(&head).unwrap().find_iter(&page).count();
        let types = page.matches(&format!("# TYPE {name} ")).count();
        assert_eq!((heads, types), (1, 1), "{name}\n{page}");
    }
}
