use std::fs;

use proptest::prelude::*;
use proptest::strategy::ValueTree;
use proptest::test_runner::TestRunner;
use serde_json::json;
use tempfile::{TempDir, tempdir};
use udsink::ResponseType::{FallBack, Success};
use udsink::sinks::{Csv, Files};
use udsink::testing;

use crate::scratch::{store, texts};

/// Each call stands for a restart.
fn open(dir: &TempDir, csv: Csv) -> Files {
    Files::single(dir.path().join("out.csv"), csv).unwrap()
}

#[tokio::test]
async fn one_header_serves_across_restarts_and_fields_find_their_columns() {
    let dir = tempdir().unwrap();
    store(&open(&dir, Csv::new()), ["[]", r#"{"b":1.50,"a":null}"#]).await;
    let later = [r#"{"a":"x","b":[1,2]}"#, r#"[{"a":true},{}]"#];
    store(&open(&dir, Csv::new()), later).await;
    assert_eq!(texts(&dir), ["b,a\n1.50,\n\"[1,2]\",x\n,true\n,\n"]);
}

#[tokio::test]
async fn each_rotated_file_has_the_same_header_once() {
    let dir = tempdir().unwrap();
    let open = || open(&dir, Csv::new()).rotate_at(12);
    store(&open(), [r#"{"a":1,"b":2}"#, r#"{"b":4,"a":3}"#]).await;
    store(
        &open(),
        [r#"{"b":6}"#, r#"{"a":7,"b":8}"#, r#"{"b":0,"a":9}"#],
    )
    .await;
    assert_eq!(
        texts(&dir),
        ["a,b\n1,2\n3,4\n", "a,b\n,6\n7,8\n", "a,b\n9,0\n"]
    );
}

#[tokio::test]
async fn an_optional_field_that_the_first_message_lacks_diverts_nothing() {
    let dir = tempdir().unwrap();
    let later = [r#"{"id":2,"note":"gift"}"#; 999];
    store(
        &open(&dir, Csv::new()),
        [r#"{"id":1}"#].into_iter().chain(later),
    )
    .await;
    let wider = format!("id,note\n{}", "2,gift\n".repeat(999));
    assert_eq!(texts(&dir), ["id\n1\n", &wider]);
}

#[tokio::test]
async fn with_given_columns_another_field_is_poison_and_none_of_its_message_is_written() {
    let dir = tempdir().unwrap();
    let batch = [
        "7",
        r#"{"a":1}"#,
        r#"[{"a":2},{"a":3,"b":4}]"#,
        r#"{"a":5}"#,
    ];
    let outcomes = testing::send(&open(&dir, Csv::new().columns(["a"])), batch).await;
    assert_eq!(outcomes.types(), [FallBack, Success, FallBack, Success]);
    assert_eq!(texts(&dir), ["a\n1\n5\n"]);
    assert_eq!(
        outcomes[2].reason().unwrap(),
        r#"the field "b" has no column, so add it with `Csv::columns`; the header starts ["a"]"#
    );
}

#[tokio::test]
async fn a_new_column_starts_a_new_file_and_a_new_order_does_not() {
    let dir = tempdir().unwrap();
    store(&open(&dir, Csv::new().columns(["a", "b"])), [r#"{"b":1}"#]).await;
    store(&open(&dir, Csv::new().columns(["b", "a"])), [r#"{"b":2}"#]).await;
    store(&open(&dir, Csv::new().columns(["c", "b"])), [r#"{"b":3}"#]).await;
    assert_eq!(texts(&dir), ["a,b\n,1\n,2\n", "c,b\n,3\n"]);
}

#[tokio::test]
async fn commas_quotes_and_newlines_round_trip() {
    let cells = prop::collection::vec("[,\"\r\n a=é]{0,5}", 200);
    let cells = cells
        .new_tree(&mut TestRunner::deterministic())
        .unwrap()
        .current();
    let dir = tempdir().unwrap();
    let name = "a \"name\",\non two lines";
    for some in cells.chunks(20) {
        let values = some.iter().map(|cell| json!({ name: cell }).to_string());
        store(&open(&dir, Csv::new().allow_formulas()), values).await;
    }
    let mut reader = csv::Reader::from_path(dir.path().join("out.csv")).unwrap();
    assert_eq!(reader.headers().unwrap(), vec![name]);
    let read: Vec<_> = reader
        .records()
        .map(|row| row.unwrap()[0].to_owned())
        .collect();
    assert_eq!(read, cells);
}

#[tokio::test]
async fn formulas_stay_text_unless_they_are_allowed() {
    let dir = tempdir().unwrap();
    let value = r#"{"@at":"=1+1","n":-1,"text":" -2"}"#;
    store(&open(&dir, Csv::new()), [value]).await;
    store(&open(&dir, Csv::new()), [value]).await;
    store(&open(&dir, Csv::new().allow_formulas()), [value]).await;
    let expected = "'@at,n,text\n'=1+1,-1,' -2\n'=1+1,-1,' -2\n=1+1,-1, -2\n";
    assert_eq!(texts(&dir), [expected]);
    let both = testing::send(&open(&dir, Csv::new()), [r#"{"@at":1,"'@at":2}"#]).await;
    assert_eq!(both.types(), [FallBack]);
}

#[tokio::test]
async fn a_file_as_a_spreadsheet_saves_it_is_continued() {
    for saved in [
        "\u{feff}b,a\r\n1,2\r\n",
        "b , a\n",
        "\"b\",\"a\"\n\n1,2\n\n",
        "\u{feff}\"b\",a\n5\" disk,2\n",
    ] {
        let dir = tempdir().unwrap();
        fs::write(dir.path().join("out.csv"), saved).unwrap();
        store(&open(&dir, Csv::new()), [r#"{"a":4,"b":3}"#]).await;
        assert_eq!(texts(&dir), [format!("{saved}3,4\n")]);
    }
}

#[tokio::test(start_paused = true)]
async fn a_file_in_another_encoding_is_refused_untouched() {
    let dir = tempdir().unwrap();
    let path = dir.path().join("out.csv");
    let utf16 = b"\xff\xfea\0\n\0";
    fs::write(&path, utf16).unwrap();
    let outcomes = testing::send(&open(&dir, Csv::new()), [r#"{"a":1}"#]).await;
    assert!(
        outcomes[0]
            .error()
            .unwrap()
            .contains("its header is not UTF-8")
    );
    assert_eq!(fs::read(path).unwrap(), utf16);
}

/// An object whose fields are named after these numbers.
fn wide(fields: std::ops::Range<u32>) -> String {
    let fields = fields.map(|n| (n.to_string(), json!(1)));
    json!(serde_json::Map::from_iter(fields)).to_string()
}

#[tokio::test]
async fn stray_fields_do_not_widen_a_file_for_good() {
    let long_name = json!({"x".repeat(1001): 1}).to_string();
    let in_many_rows = Vec::from_iter((0..1001).map(|n| wide(n..n + 1))).join(",");
    for (before, stray) in [
        (0, wide(0..16_000)),
        (0, long_name.clone()),
        (1, wide(0..16_000)),
        (1, wide(0..1001)),
        (1, format!("[{in_many_rows}]")),
        (1, long_name),
    ] {
        let dir = tempdir().unwrap();
        let sink = open(&dir, Csv::new());
        store(&sink, vec![r#"{"n":1}"#; before]).await;
        let outcomes = testing::send(&sink, [stray]).await;
        assert_eq!(outcomes[0].reason_kind(), Some("too_large"));
        assert!(outcomes[0].reason().unwrap().contains("`Csv::columns`"));
        store(&sink, [r#"{"n":1}"#; 1000]).await;
        assert_eq!(texts(&dir), [format!("n\n{}", "1\n".repeat(before + 1000))]);
    }
}

#[tokio::test]
async fn the_widening_is_bounded_in_all_across_restarts_and_rotations() {
    let dir = tempdir().unwrap();
    // As wide as a PostgreSQL table can be.
    store(&open(&dir, Csv::new()), [wide(0..1600)]).await;
    store(&open(&dir, Csv::new()), [wide(1600..2000)]).await;
    let sink = open(&dir, Csv::new()).rotate_at(1);
    let outcomes = testing::send(&sink, [wide(0..1), wide(2000..2001), wide(0..2000)]).await;
    assert_eq!(outcomes.types(), [Success, FallBack, Success]);
}

#[tokio::test]
async fn a_file_can_be_wider_if_its_columns_are_given_or_it_exists() {
    let dir = tempdir().unwrap();
    let names = (0..16_384).map(|n| n.to_string());
    let sink = open(&dir, Csv::new().columns(names).rotate_on_new_field());
    let too_many_cells = format!("[{}{{}}]", "{},".repeat(4000));
    let outcomes = testing::send(&sink, [wide(0..16_385), wide(0..16_384), too_many_cells]).await;
    assert_eq!(outcomes.types(), [FallBack, Success, FallBack]);
    store(&open(&dir, Csv::new()), [wide(0..16_384)]).await;
    assert_eq!(texts(&dir).len(), 1);
}
