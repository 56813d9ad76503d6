use std::io;
use std::sync::Arc;

use bytes::Bytes;
use serde_json::value::RawValue;
use udsink_core::Poison;
use udsink_core::convert;

use crate::convert::{CsvHeader, Table};

/// As many as a spreadsheet has.
pub(super) const MAX_COLUMNS: usize = 16_384;
pub(super) const NO_COLUMNS: &str = "a CSV file needs at least one column";

/// How [`Files`](super::Files) writes a message. JSON may start with a UTF-8 byte-order mark, which
/// is left out.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub enum Format {
    /// `.jsonl`: a line of JSON, as it came but for its line breaks. Anything but JSON is poison.
    JsonLines,
    /// `.txt`: a line of any bytes. A line feed is poison, unless it is the last byte.
    Lines,
    /// `.csv`: a row for a JSON object, or for each in an array. Anything else is poison.
    Csv(Csv),
}

/// The settings of [`Format::Csv`], to which it converts.
///
/// ```
/// use udsink::sinks::{Csv, Files};
///
/// # #[tokio::main(flavor = "current_thread")] async fn main() -> Result<(), udsink::BoxError> {
/// # let scratch = tempfile::tempdir()?;
/// # let path = &scratch.path().join("orders.csv");
/// let sink = Files::single(path, Csv::new().columns(["id", "cents", "note"]))?;
/// udsink::testing::send(&sink, [r#"{"cents": 450, "id": 1}"#]).await;
/// assert_eq!(std::fs::read_to_string(path)?, "id,cents,note\n1,450,\n");
/// # Ok(()) }
/// ```
///
/// Each file has one header, and fields find their columns by name. The cells are those of
/// [`convert::csv`](crate::convert::csv()).
///
/// By default, the first message gives a file its columns. When a later message has a new field, the
/// file is [rotated](super::Files::rotate_at), and the next file has the old columns and then the
/// new ones. To get all rows in one file, set the [`columns`](Self::columns).
///
/// # Traps
///
/// - By default the header only grows, even by a misspelt field. If the objects' keys are data, such
///   as ids, every message starts a new file. Use [`Format::JsonLines`] for those.
/// - Every later row pays for each column, so the growth is bounded. Messages can add 2,000 columns
///   in all, and one message can add 1,000 to a header that a file already has. A new column's name
///   can have 1,000 bytes. A message that needs more is poison. With [`columns`](Self::columns), a
///   file can have 16,384.
/// - A message is poison if it needs over 50 million cells.
/// - Files are UTF-8, with commas and line feeds. The sink also appends to a file that was saved with
///   a byte-order mark, CRLF or spaces around its names. If a header is not UTF-8, the write fails
///   and the file is left as it is.
#[derive(Debug, Clone, Default)]
#[must_use]
pub struct Csv {
    pub(super) columns: Option<Arc<CsvHeader>>,
    pub(super) widens: bool,
    allows_formulas: bool,
}

impl Csv {
    /// Takes the columns from the messages, and adds a column whenever a new field appears.
    pub fn new() -> Self {
        Self::default()
    }

    /// Sets the columns of new files. A message with a field that has no column is then poison,
    /// unless [`rotate_on_new_field`](Self::rotate_on_new_field) is set too.
    ///
    /// An existing file whose header lacks one of these columns is rotated.
    pub fn columns(mut self, names: impl IntoIterator<Item = impl Into<String>>) -> Self {
        let header = CsvHeader::new(names.into_iter().map(Into::<String>::into));
        self.columns = Some(Arc::new(self.configure(header)));
        self
    }

    /// Adds columns for new fields even though the [`columns`](Self::columns) were set. Without
    /// `columns`, that is the default.
    ///
    /// ```
    /// use udsink::sinks::{Csv, Files};
    ///
    /// # #[tokio::main(flavor = "current_thread")] async fn main() -> Result<(), udsink::BoxError> {
    /// # let scratch = tempfile::tempdir()?;
    /// # let path = &scratch.path().join("orders.csv");
    /// let sink = Files::single(path, Csv::new().columns(["id"]).rotate_on_new_field())?;
    /// udsink::testing::send(&sink, [r#"{"id": 1}"#, r#"{"note": "gift", "id": 2}"#]).await;
    /// assert_eq!(std::fs::read_to_string(path)?, "id,note\n2,gift\n");
    /// # Ok(()) }
    /// ```
    pub fn rotate_on_new_field(mut self) -> Self {
        self.widens = true;
        self
    }

    /// Writes text as it is, with no `'` before what a spreadsheet would **run as a formula**.
    pub fn allow_formulas(mut self) -> Self {
        self.allows_formulas = true;
        let columns = self.columns.take().map(Arc::unwrap_or_clone);
        self.columns = columns.map(|header| Arc::new(self.configure(header)));
        self
    }

    pub(super) fn configure(&self, header: CsvHeader) -> CsvHeader {
        if self.allows_formulas {
            header.allow_formulas()
        } else {
            header
        }
    }
}

impl From<Csv> for Format {
    fn from(csv: Csv) -> Self {
        Self::Csv(csv)
    }
}

/// A message, checked as far as it can be without its file.
#[derive(Clone)]
pub(super) enum Record {
    Line(Bytes),
    Rows(Table),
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
        match self {
            Self::Csv(Csv {
                columns: Some(header),
                ..
            }) => check(header).map_err(io::Error::other),
            _ => Ok(()),
        }
    }

    pub(super) fn parse(&self, mut bytes: Bytes) -> Result<Record, Poison> {
        match self {
            Self::JsonLines => {
                let json = convert::parse_json::<&RawValue>(&bytes)?.get();
                let line = bytes.slice_ref(json.as_bytes());
                // In valid JSON, a line break can only be a space between tokens.
                Ok(Record::Line(
                    if line.contains(&b'\n') || line.contains(&b'\r') {
                        json.replace(['\n', '\r'], "").into()
                    } else {
                        line
                    },
                ))
            }
            Self::Lines => {
                bytes.truncate(bytes.strip_suffix(b"\n").unwrap_or(&bytes).len());
                if bytes.contains(&b'\n') {
                    Err(Poison::new(
                        "the value has several lines: escape its line feeds with an encoder",
                    )
                    .kind("several_lines"))
                } else {
                    Ok(Record::Line(bytes))
                }
            }
            Self::Csv(_) => Table::from_json(bytes).map(Record::Rows),
        }
    }
}

fn check(header: &CsvHeader) -> Result<(), String> {
    let mut names = header.names().enumerate();
    match names.len() {
        0 => Err(NO_COLUMNS.into()),
        len if len > MAX_COLUMNS => Err(format!("there are over {MAX_COLUMNS} columns")),
        _ if names.any(|(index, name)| header.column_of(name) != Some(index)) => {
            Err("two columns have the same name".into())
        }
        _ => Ok(()),
    }
}
