use std::collections::HashMap;
use std::fmt;
use std::io::{self, Read, Write};

use serde_json::value::RawValue;
use udsink_core::connector::truncate;
use udsink_core::{BoxError, Poison};

use super::names::{Names, is_formula};
use super::table::{Part, Table, string};

/// Objects that share no keys make a table whose size is the square of the message's.
const MAX_CELLS: usize = 50_000_000;

/// The columns of a CSV file or request, under which it writes [`Table`]s. Needs the feature `csv`.
///
/// Pick it over [`csv`](super::csv()) when the rows of many messages share one header, or should
/// stream to a writer. The cells are the same.
///
/// ```
/// use udsink::convert::{CsvHeader, Table};
///
/// let header = CsvHeader::new(["order", "note"]);
/// let mut csv = Vec::new();
/// header.write(&mut csv)?;
/// for json in [r#"{"note": "green, loose", "order": 1}"#, r#"[{"order": 2}, {"order": 3}]"#] {
///     header.write_rows(&Table::from_json(json)?, &mut csv)?;
/// }
/// assert_eq!(csv, b"order,note\n1,\"green, loose\"\n2,\n3,\n");
/// # Ok::<(), udsink::BoxError>(())
/// ```
///
/// It writes in small pieces, so give it a buffered writer.
#[derive(Clone, Default)]
#[must_use]
pub struct CsvHeader {
    names: Names,
    /// The columns of a file whose names have spaces around them, as people type after a comma.
    trimmed: HashMap<String, usize>,
    allows_formulas: bool,
}

impl CsvHeader {
    /// A header with these columns. The default one has none.
    pub fn new(names: impl IntoIterator<Item = impl AsRef<str>>) -> Self {
        let mut header = Self::default();
        for name in names {
            header.names.push(name.as_ref());
        }
        header
    }

    /// Reads the first row of CSV in UTF-8, and may read past it. A column then also takes the
    /// field that has its name without the spaces around it.
    pub fn read(csv: impl Read) -> io::Result<Self> {
        let mut reader = csv::Reader::from_reader(csv);
        let names = reader.headers().map_err(|error| {
            if error.is_io_error() {
                io::Error::from(error)
            } else {
                io::Error::other("its header is not UTF-8: save it as UTF-8, or move it away")
            }
        })?;
        let mut header = Self::new(names);
        for (index, name) in names.iter().enumerate() {
            if name.trim() != name {
                header.trimmed.entry(name.trim().into()).or_insert(index);
            }
        }
        Ok(header)
    }

    /// Writes text as it is, with no `'` before what a spreadsheet would **run as a formula**.
    pub fn allow_formulas(mut self) -> Self {
        self.allows_formulas = true;
        self
    }

    /// The columns' names, in order.
    pub fn names(&self) -> impl ExactSizeIterator<Item = &str> + Clone {
        (0..self.names.len()).map(|index| self.names.get(index))
    }

    /// The index of the column that takes this field. A formula's `'` makes no difference.
    pub fn column_of(&self, field: &str) -> Option<usize> {
        self.names
            .index_of(field)
            .or_else(|| self.trimmed.get(field).copied())
    }

    /// Adds a column for each field of `table` that has none, in the order in which they appear.
    /// More than `max_columns` in all is poison.
    pub fn widen(mut self, table: &Table, max_columns: usize) -> Result<Self, Poison> {
        table.walk(|part| {
            match part {
                Part::Field(name, _) if self.column_of(name).is_none() => self.names.push(name),
                _ => return Ok(()),
            }
            if self.names.len() > max_columns {
                Err(too_large(format!("there are over {max_columns} columns")))
            } else {
                self.check_size(table)
            }
        })?;
        Ok(self)
    }

    /// Writes the row of names.
    pub fn write(&self, mut out: impl Write) -> io::Result<()> {
        for (index, name) in self.names().enumerate() {
            out.write_all(if index == 0 { b"" } else { b"," })?;
            self.write_cell(name, true, &mut out)?;
        }
        out.write_all(b"\n")
    }

    /// Writes the rows of `table`. The error is the writer's, or else [`Poison`]: for a field with
    /// no column, half of a surrogate pair, or over 50 million cells.
    ///
    /// The rows before the error have been written. Where that matters, try on
    /// [`io::sink`] first, or cut the output back.
    pub fn write_rows(&self, table: &Table, mut out: impl Write) -> Result<(), BoxError> {
        self.check_size(table)?;
        let mut cells = vec![None; self.names.len()];
        // Whether the cell's field was spelt as its column is.
        let mut is_exact = vec![false; cells.len()];
        table.walk(|part| match part {
            Part::Field(name, value) => {
                let index = self.column_of(name).ok_or_else(|| self.no_column(name))?;
                let was_exact =
                    std::mem::replace(&mut is_exact[index], self.names.get(index) == name);
                // Of a repeated field the last counts, as in serde. Two that differ must not merge.
                if cells[index].replace(value).is_none() || was_exact && is_exact[index] {
                    Ok(())
                } else {
                    Err(self.shared_column(index).into())
                }
            }
            Part::RowEnd => self.write_row(&mut cells, &mut out),
        })
    }

    fn write_row(
        &self,
        cells: &mut [Option<&RawValue>],
        out: &mut impl Write,
    ) -> Result<(), BoxError> {
        for (index, cell) in cells.iter_mut().enumerate() {
            out.write_all(if index == 0 { b"" } else { b"," })?;
            match cell.take().filter(|value| value.get() != "null") {
                None => self.write_cell("", false, out)?,
                Some(value) => match string(value)? {
                    Some(text) => self.write_cell(&text, true, out)?,
                    None => self.write_cell(value.get(), false, out)?,
                },
            }
        }
        Ok(out.write_all(b"\n")?)
    }

    /// Not `csv::Writer`, which searches the rest of a cell each time that its buffer fills, and so
    /// takes quadratic time on a large one.
    fn write_cell(&self, text: &str, is_string: bool, out: &mut impl Write) -> io::Result<()> {
        let is_escaped = is_string && !self.allows_formulas && is_formula(text);
        // A reader skips a blank line.
        let is_quoted = text.is_empty() && self.names.len() == 1
            || text
                .bytes()
                .any(|byte| matches!(byte, b',' | b'"' | b'\r' | b'\n'));
        let quote: &[u8] = if is_quoted { b"\"" } else { b"" };
        out.write_all(quote)?;
        out.write_all(if is_escaped { b"'" } else { b"" })?;
        for (index, part) in text.split('"').enumerate() {
            out.write_all(if index == 0 { b"" } else { b"\"\"" })?;
            out.write_all(part.as_bytes())?;
        }
        out.write_all(quote)
    }

    fn check_size(&self, table: &Table) -> Result<(), Poison> {
        if self.names.len().saturating_mul(table.rows()) > MAX_CELLS {
            Err(too_large(format!("the table has over {MAX_CELLS} cells")))
        } else {
            Ok(())
        }
    }

    fn no_column(&self, name: &str) -> Poison {
        let some = self.names().take(20).map(|name| truncate(name, 100));
        Poison::new(format!(
            "the field {:?} has no column, so add it with `Csv::columns`; the header starts {:?}",
            truncate(name, 100),
            some.collect::<Vec<_>>(),
        ))
        .kind("unknown_column")
    }

    fn shared_column(&self, index: usize) -> Poison {
        let name = truncate(self.names.get(index), 100);
        Poison::new(format!(
            "two fields of one row belong in the column {name:?}"
        ))
        .kind("duplicate_column")
    }
}

fn too_large(text: String) -> Poison {
    Poison::new(text).kind("too_large")
}

impl fmt::Debug for CsvHeader {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_list().entries(self.names()).finish()
    }
}
