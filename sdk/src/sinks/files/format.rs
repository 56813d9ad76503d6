use std::fs::File;
use std::io;
use std::sync::Arc;

use bytes::Bytes;
use serde_json::value::RawValue;

use super::columns::{Cells, Columns};
use crate::Poison;
use crate::convert::table;

/// How [`Files`](super::Files) writes a message.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub enum Format {
    /// A line of JSON, as it came but for its line breaks. Anything but JSON is poison.
    JsonLines,
    /// A line of any bytes. A line feed is poison, unless it is the last byte.
    Lines,
    /// A row for a JSON object, or for each in an array. Anything else is poison.
    Csv(Csv),
}

/// The settings of [`Format::Csv`], to which it converts.
///
/// ```no_run
/// use udsink::sinks::{Csv, Files};
///
/// let sink = Files::single("/data/orders.csv", Csv::new().columns(["id", "cents", "note"]))?;
/// # Ok::<(), udsink::BoxError>(())
/// ```
///
/// Each file has one header, and fields find their columns by name. A field with no column is
/// poison. The cells are those of [`convert::csv`](crate::convert::csv).
#[derive(Debug, Clone, Default)]
#[must_use]
pub struct Csv {
    columns: Option<Arc<Columns>>,
    allows_formulas: bool,
}

impl Csv {
    /// Takes the columns from the file's header, or for a new file from its first message.
    pub fn new() -> Self {
        Self::default()
    }

    /// Sets the columns of new files. A file whose header lacks one of them is rotated.
    pub fn columns(mut self, names: impl IntoIterator<Item = impl Into<String>>) -> Self {
        self.columns = Some(Arc::new(names.into_iter().map(Into::into).collect()));
        self
    }

    /// Writes text as it is, with no `'` before what a spreadsheet would **run as a formula**.
    pub fn allow_formulas(mut self) -> Self {
        self.allows_formulas = true;
        self
    }

    fn guard(&self) -> fn(String) -> String {
        match self.allows_formulas {
            true => std::convert::identity,
            false => table::as_text,
        }
    }
}

impl From<Csv> for Format {
    fn from(csv: Csv) -> Self {
        Self::Csv(csv)
    }
}

/// A message, checked as far as it can be without its file.
pub(super) enum Record {
    Line(Bytes),
    Rows(Vec<Cells>),
}

impl Format {
    pub(super) fn extension(&self) -> &'static str {
        match self {
            Self::JsonLines => ".jsonl",
            Self::Lines => ".txt",
            Self::Csv(_) => ".csv",
        }
    }

    pub(super) fn check(&self) -> io::Result<()> {
        let columns = self.layout().columns;
        (columns.map_or(Ok(()), |columns| columns.check())).map_err(io::Error::other)
    }

    pub(super) fn parse(&self, mut bytes: Bytes) -> Result<Record, Poison> {
        match self {
            Self::JsonLines => {
                let json = serde_json::from_slice::<&RawValue>(&bytes)
                    .map_err(|error| Poison::new(format!("the value is not JSON: {error}")))?
                    .get();
                let line = bytes.slice_ref(json.as_bytes());
                // In valid JSON, a line break can only be a space between tokens.
                Ok(Record::Line(
                    match line.contains(&b'\n') || line.contains(&b'\r') {
                        true => json.replace(['\n', '\r'], "").into(),
                        false => line,
                    },
                ))
            }
            Self::Lines => {
                bytes.truncate(bytes.strip_suffix(b"\n").unwrap_or(&bytes).len());
                match bytes.contains(&b'\n') {
                    true => Err(Poison::new(
                        "the value has several lines: escape its line feeds with an encoder",
                    )),
                    false => Ok(Record::Line(bytes)),
                }
            }
            Self::Csv(csv) => {
                let cell = |(name, value)| Ok((name, table::cell(value, csv.guard())?));
                let rows = table::rows(&bytes)?.into_iter();
                let rows = rows.map(|row| row.into_iter().map(cell).collect());
                rows.collect::<Result<_, _>>().map(Record::Rows)
            }
        }
    }

    /// The layout of a new file.
    pub(super) fn layout(&self) -> Layout {
        let csv = match self {
            Self::Csv(csv) => Some(csv.clone()),
            _ => None,
        };
        let columns = csv.as_ref().and_then(|csv| csv.columns.clone());
        Layout { csv, columns }
    }
}

/// How records are written to one file.
pub(super) struct Layout {
    csv: Option<Csv>,
    /// Those of the file, once they are known.
    columns: Option<Arc<Columns>>,
}

impl Layout {
    /// Follows the header of a file that has one, unless that lacks a column that the user set.
    pub(super) fn adopt_header(&mut self, file: &File) -> io::Result<bool> {
        let Some(csv) = &self.csv else {
            return Ok(true);
        };
        let header = Columns::read(file)?;
        let suits = !header.is_empty() && csv.columns.iter().all(|set| header.covers(set));
        if suits {
            self.columns = Some(Arc::new(header));
        }
        Ok(suits)
    }

    pub(super) fn for_next_file(mut self) -> Self {
        let set = self.csv.as_ref().and_then(|csv| csv.columns.clone());
        self.columns = set.or(self.columns);
        self
    }

    pub(super) fn render(
        &mut self,
        record: &Record,
        starts_file: bool,
        out: &mut Vec<u8>,
    ) -> Result<(), Poison> {
        match record {
            Record::Line(line) => {
                out.extend_from_slice(line);
                out.push(b'\n');
            }
            Record::Rows(rows) if rows.is_empty() && self.columns.is_none() => {}
            Record::Rows(rows) => {
                let columns = match &self.columns {
                    Some(columns) => columns.clone(),
                    None => Arc::new(Columns::of(rows)?),
                };
                let header = self.csv.as_ref().filter(|_| starts_file).map(Csv::guard);
                columns.render(header, rows, out)?;
                self.columns = Some(columns);
            }
        }
        Ok(())
    }
}
