//! Carries large values over a changed key.
//!
//! A changed key comes as a delete and an insert with one `lsn`, and the insert lacks the row's
//! large values. So they are read before the delete. They stay in memory only, because most deletes
//! are real, and then the row's data must not stay in the database.

use std::collections::{HashMap, VecDeque};
use std::sync::Arc;

use tokio_postgres::types::Type;
use tokio_postgres::{Client, Error};
use udsink_cdc::{Change, Operation};

use super::cells::Cells;
use super::table::MirrorTable;
use crate::target::Cell;

const MAX_ROWS: usize = 256;
/// For all of the values together.
const MAX_BYTES: usize = 32 << 20;

/// The large values of the latest deleted rows. A clone shares them.
#[derive(Debug, Clone, Default)]
pub(super) struct Carried(VecDeque<Arc<DeletedRow>>);

#[derive(Debug)]
struct DeletedRow {
    table: u32,
    lsn: u64,
    /// By column.
    values: HashMap<String, String>,
    bytes: usize,
}

impl Carried {
    /// Reads the large values of the row that `delete`, with the key in `cells`, is about to remove.
    pub(super) async fn remember(
        &mut self,
        client: &Client,
        table: &MirrorTable,
        delete: &Change,
        cells: &[Cell<'_>],
    ) -> Result<(), Error> {
        let target = &table.target;
        let select = |&at: &usize| {
            let text = format!("t.{}::text", target.column(at).quoted);
            format!("CASE WHEN octet_length({text}) <= {MAX_BYTES} THEN {text} END")
        };
        let sql = format!(
            "SELECT {} FROM {} AS t WHERE ({}) = ({})",
            Vec::from_iter(table.large_columns.iter().map(select)).join(", "),
            table.alone(),
            table.key_columns(),
            table.key_values(|place| format!("${}", place + 1)),
        );
        let key = Vec::from_iter(target.key.iter().map(|&at| cells[at].text()));
        let parameters = Vec::from_iter(key.iter().map(|text| (text as _, Type::TEXT)));
        // When the delete is delivered again, its row is gone.
        let Some(row) = client.query_typed_opt(&sql, &parameters).await? else {
            return Ok(());
        };
        let mut values = HashMap::<String, String>::new();
        for (place, &at) in table.large_columns.iter().enumerate() {
            if let Some(text) = row.try_get(place)? {
                values.insert(target.column(at).name.clone(), text);
            }
        }
        self.0.push_back(Arc::new(DeletedRow {
            table: table.oid,
            lsn: delete.position().lsn(),
            bytes: values.values().map(String::len).sum(),
            values,
        }));
        while self.0.len() > MAX_ROWS || self.bytes() > MAX_BYTES {
            self.0.pop_front();
        }
        Ok(())
    }

    fn bytes(&self) -> usize {
        self.0.iter().map(|row| row.bytes).sum()
    }

    /// Gives an insert the values that it lacks, if its delete is remembered.
    pub(super) fn fill(&self, table: &MirrorTable, change: &Change, cells: &mut Cells<'_>) {
        if cells.unchanged.is_empty() || change.operation() != Operation::Insert {
            return;
        }
        let lsn = change.position().lsn();
        let mut latest_first = self.0.iter().rev();
        let Some(row) = latest_first.find(|row| row.table == table.oid && row.lsn == lsn) else {
            return;
        };
        for &at in &cells.unchanged {
            if let Some(text) = row.values.get(&table.target.column(at).name) {
                cells.values[at] = Cell::Text(text.clone().into());
            }
        }
        cells.unchanged.retain(|&at| !cells.values[at].is_present());
    }
}
