use std::{path::Path, process::Command};

/// Runs a query on `clicks`, which is every object under `directory`, with a reader that shares no
/// code with the writer.
#[track_caller]
pub fn query(directory: &Path, sql: &str) -> String {
    let view = "CREATE VIEW clicks AS FROM read_parquet('**/*.parquet', filename = true)";
    let sql = format!("SET autoinstall_known_extensions = false; {view}; {sql}");
    let mut duckdb = Command::new("duckdb");
    duckdb.args(["-list", "-noheader", "-c", &sql]);
    let output = duckdb.current_dir(directory).output().expect("duckdb");
    assert!(output.status.success(), "{output:?}");
    String::from_utf8_lossy(&output.stdout).trim_end().into()
}

/// The objects hold `clicks(0..count)`, each once and whole.
#[track_caller]
pub fn assert_clicks(directory: &Path, count: u32) {
    let sql =
        "SELECT count(*), count(DISTINCT user), max(user::int) + 1, min(len(url)) FROM clicks";
    assert_eq!(
        query(directory, sql),
        format!("{count}|{count}|{count}|4001")
    );
}

/// Every file under `directory`, by its relative path.
pub fn files(directory: &Path) -> Vec<String> {
    let mut find = Command::new("find");
    find.arg(directory).args(["-type", "f", "-printf", "%P\n"]);
    let found = String::from_utf8(find.output().unwrap().stdout).unwrap();
    found.lines().map(String::from).collect()
}
