use std::collections::HashMap;
use std::fs::File;
use std::io::{self, Seek};

use indexmap::IndexSet;

use crate::Poison;
use crate::connector::truncate;
use crate::convert::table::{MAX_CELLS, as_text};

/// As many as a spreadsheet has.
const MAX_COLUMNS: usize = 16_384;

/// One row's fields, by name.
pub(super) type Cells = Vec<(String, String)>;

/// The header of a CSV file.
#[derive(Debug)]
pub(super) struct Columns {
    names: Vec<String>,
    /// By the guarded name, because a file's header may have been written with or without the guard.
    indices: HashMap<String, usize>,
}

impl FromIterator<String> for Columns {
    fn from_iter<I: IntoIterator<Item = String>>(names: I) -> Self {
        let names = Vec::from_iter(names);
        let indices = names.iter().cloned().map(as_text).enumerate().rev();
        let indices = indices.map(|(index, name)| (name, index)).collect();
        Self { names, indices }
    }
}

impl Columns {
    /// The fields of a file's first message.
    pub(super) fn of(rows: &[Cells]) -> Result<Self, Poison> {
        let names: IndexSet<_> = rows.iter().flatten().map(|cell| &cell.0).collect();
        let columns: Self = names.into_iter().take(MAX_COLUMNS + 1).cloned().collect();
        columns.check().map_err(Poison::new)?;
        Ok(columns)
    }

    pub(super) fn read(mut file: &File) -> io::Result<Self> {
        file.rewind()?;
        match csv::Reader::from_reader(file).headers() {
            Ok(names) => {
                let mut columns: Self = names.iter().map(str::to_owned).collect();
                // People type a space after a comma.
                for (index, name) in names.iter().enumerate() {
                    let bare = as_text(name.trim().to_owned());
                    columns.indices.entry(bare).or_insert(index);
                }
                Ok(columns)
            }
            Err(error) if error.is_io_error() => Err(error.into()),
            Err(_) => Err(io::Error::other(
                "its header is not UTF-8: save it as UTF-8, or move it away",
            )),
        }
    }

    /// Whether a new file may have these columns.
    pub(super) fn check(&self) -> Result<(), String> {
        match self.names.len() {
            0 => Err("a CSV file needs at least one column".into()),
            len if len > MAX_COLUMNS => Err(format!("there are over {MAX_COLUMNS} columns")),
            len if len > self.indices.len() => Err("two columns have the same name".into()),
            _ => Ok(()),
        }
    }

    pub(super) fn is_empty(&self) -> bool {
        self.names.is_empty()
    }

    pub(super) fn covers(&self, other: &Self) -> bool {
        (other.indices.keys()).all(|name| self.indices.contains_key(name))
    }

    /// Writes `rows`, under a header if there is a guard for it.
    pub(super) fn render(
        &self,
        header: Option<fn(String) -> String>,
        rows: &[Cells],
        out: &mut Vec<u8>,
    ) -> Result<(), Poison> {
        if self.names.len().saturating_mul(rows.len()) > MAX_CELLS {
            return Err(Poison::new(format!("the table has over {MAX_CELLS} cells")));
        }
        let mut writer = (csv::WriterBuilder::new().buffer_capacity(512)).from_writer(out);
        if let Some(guard) = header {
            let names = self.names.iter().cloned().map(guard);
            writer.write_record(names).map_err(Poison::new)?;
        }
        for row in rows {
            let mut cells = vec![None; self.names.len()];
            for (name, text) in row {
                let index = (self.indices.get(name))
                    .or_else(|| self.indices.get(&as_text(name.clone())))
                    .filter(|&&index| cells[index].is_none());
                cells[*index.ok_or_else(|| self.no_column(name))?] = Some(text.as_str());
            }
            let cells = cells.into_iter().map(Option::unwrap_or_default);
            writer.write_record(cells).map_err(Poison::new)?;
        }
        writer.flush().map_err(Poison::new)
    }

    fn no_column(&self, name: &str) -> Poison {
        let some = self.names.iter().take(20).map(|name| truncate(name, 100));
        Poison::new(format!(
            "the field {:?} has no column, so add it with `Csv::columns`; the header starts {:?}",
            truncate(name, 100),
            some.collect::<Vec<_>>(),
        ))
    }
}
