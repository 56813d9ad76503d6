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
use crate::statement::Array;
use crate::target::Cell;
use crate::value::Encoded;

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
    values: HashMap<String, Encoded<'static>>,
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
            let column = target.column(at);
            let value = format!("t.{}::{}", column.quoted, column.value_type.sent_as);
            format!("CASE WHEN octet_length({value}) <= {MAX_BYTES} THEN {value} END")
        };
        let sql = format!(
            "SELECT {} FROM {} AS t WHERE ({}) = ({})",
            Vec::from_iter(table.large_columns.iter().map(select)).join(", "),
            table.alone(),
            table.key_columns(),
            table.key_values(|place| format!("${}[1]", place + 1)),
        );
        let mut key = Vec::new();
        for &at in &target.key {
            let sent_as = &target.column(at).value_type.sent_as;
            key.push(Array::new(sent_as, [cells[at].value()].into_iter()));
        }
        let parameters = Vec::from_iter(key.iter().map(Array::parameter));
        // When the delete is delivered again, its row is gone.
        let Some(row) = client.query_typed_opt(&sql, &parameters).await? else {
            return Ok(());
        };
        let mut values = HashMap::new();
        for (place, &at) in table.large_columns.iter().enumerate() {
            let column = target.column(at);
            let value = if column.value_type.sent_as == Type::BYTEA {
                let bytes: Option<&[u8]> = row.try_get(place)?;
                bytes.map(|bytes| Encoded::Bytes(bytes.into()))
            } else {
                let text: Option<String> = row.try_get(place)?;
                text.map(|text| Encoded::Text(text.into()))
            };
            if let Some(value) = value {
                values.insert(column.name.clone(), value);
            }
        }
        self.0.push_back(Arc::new(DeletedRow {
            table: table.oid,
            lsn: delete.position().lsn(),
            values,
            bytes: row.raw_size_bytes(),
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
            let column = table.target.column(at);
            // A migration may have changed the type since.
            if let Some(value) = row.values.get(&column.name)
                && let (Encoded::Bytes(_), &Type::BYTEA) | (Encoded::Text(_), &Type::TEXT) =
                    (value, &column.value_type.sent_as)
            {
                cells.values[at] = Cell::Value(value.clone());
            }
        }
        cells.unchanged.retain(|&at| !cells.values[at].is_present());
    }
}
