//! Sinks that update and delete rows, sound and faulty. A row is the last line of its key's file
//! in the folder `rows`.

use std::fs;

use serde::Deserialize;
use udsink::{BoxError, Item, Poison, Server, convert};

use crate::append::append;

#[derive(Deserialize)]
struct Change {
    #[serde(default)]
    table: String,
    id: u32,
    version: u32,
    /// A delete has none.
    note: Option<u64>,
}

pub(crate) async fn serve(kind: &'static str) {
    fs::create_dir_all("rows").unwrap();
    let write = async move |change: Item<Change>| apply(kind, change.value).await;
    let sink = udsink::each(convert::json::<Change>, write).concurrency(16);
    let sink = match kind {
        "side-by-side" => sink.unordered(),
        _ => sink,
    };
    Server::new(sink).start().await.unwrap();
}

/// Reads the row's version and then writes, which is right only for one change of a key at a time.
async fn apply(kind: &str, change: Change) -> Result<(), BoxError> {
    let Change {
        table,
        id,
        version,
        note,
    } = change;
    let path = match kind {
        "mixes-tables" => format!("rows/{id}"),
        _ => format!("rows/{table}{id}"),
    };
    let row = fs::read_to_string(&path).unwrap_or_default();
    let stored = row
        .split_whitespace()
        .nth_back(1)
        .map_or(Ok(0), str::parse)?;
    // The way to a destination, which takes longer for some.
    for _ in 0..fastrand::u8(..3) {
        tokio::task::yield_now().await;
    }
    match (kind, note) {
        ("diverts-old", _) if version < stored => return Err(Poison::new("conflict").into()),
        _ if version <= stored && kind != "last-wins" => {}
        ("forgets-deletes", None) => drop(fs::remove_file(path)),
        ("ignores-deletes", None) => {}
        ("drops-some", Some(_)) if version % 3 == 0 => {}
        (_, Some(note)) => append(&path, format!("{version} {note}\n").as_bytes()),
        (_, None) => append(&path, format!("{version} deleted\n").as_bytes()),
    }
    Ok(())
}
