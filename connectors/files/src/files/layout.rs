//! How a record is written to one file, which for CSV depends on that file's header.

use std::io::{self, Read, Write};
use std::sync::Arc;

use udsink_core::{BoxError, Poison};

use super::format::{Csv, Format, MAX_COLUMNS, NO_COLUMNS, Record};
use crate::convert::{CsvHeader, Table};

/// A longer message's rows are made twice, to measure and to write them, and so are never held.
const MAX_KEPT: u64 = 1 << 20;
/// How many columns messages may add to a header in all. A PostgreSQL table has at most 1,600.
const MAX_ADDED: usize = 2000;
/// How many one message may add to a header that exists.
const MAX_ADDED_AT_ONCE: usize = 1000;
/// The header is read for each batch, so a new column's name is bounded too.
const MAX_NAME_LEN: usize = 1000;

#[derive(Clone)]
pub(super) struct Layout<'a> {
    csv: Option<&'a Csv>,
    /// That of the file, once it is known.
    header: Option<Arc<CsvHeader>>,
}

/// A record that is known to fit, with its length.
pub(super) enum Rendered<'a> {
    Nothing,
    Line(&'a [u8]),
    Rows(Rows<'a>, Measure),
}

pub(super) struct Rows<'a> {
    table: &'a Table,
    header: Arc<CsvHeader>,
    /// The header goes before them, so they must start a file.
    has_header: bool,
}

/// Counts what is written to it, and keeps it while it is short.
#[derive(Default)]
pub(super) struct Measure {
    len: u64,
    kept: Vec<u8>,
}

impl<'a> Layout<'a> {
    /// The layout of a new file.
    pub(super) fn new(format: &'a Format) -> Self {
        let csv = match format {
            Format::Csv(csv) => Some(csv),
            _ => None,
        };
        let header = csv.and_then(|csv| csv.columns.clone());
        Self { csv, header }
    }

    /// Follows the header of a file that has one, unless that lacks a column that the user set.
    pub(super) fn adopt(&mut self, file: impl Read) -> io::Result<bool> {
        let Some(csv) = self.csv else {
            return Ok(true);
        };
        let header = csv.configure(CsvHeader::read(file)?);
        let mut set = csv.columns.iter().flat_map(|set| set.names());
        let suits = header.names().len() > 0 && set.all(|name| header.column_of(name).is_some());
        if suits {
            self.header = Some(Arc::new(header));
        }
        Ok(suits)
    }

    /// For a file that was emptied: follows the header that it had, so that it need not be widened
    /// again field by field.
    pub(super) fn resume(&mut self, header_row: &[u8]) -> io::Result<()> {
        if !header_row.is_empty() && self.widens() {
            self.adopt(header_row)?;
        }
        Ok(())
    }

    /// What [`resume`](Self::resume) takes.
    pub(super) fn header_row(&self) -> Vec<u8> {
        let mut row = Vec::new();
        if let Some(header) = &self.header {
            // A `Vec` takes every write.
            let _ = header.write(&mut row);
        }
        row
    }

    pub(super) fn start_next_file(&mut self) {
        if let Some(set) = self
            .csv
            .and_then(|csv| csv.columns.clone())
            .filter(|_| !self.widens())
        {
            self.header = Some(set);
        }
    }

    /// Takes the header of a record that has been written.
    pub(super) fn follow(&mut self, written: Rendered) {
        if let Rendered::Rows(rows, _) = written {
            self.header = Some(rows.header);
        }
    }

    /// The error is poison.
    pub(super) fn render<'r>(
        &self,
        record: &'r Record,
        starts_file: bool,
    ) -> Result<Rendered<'r>, BoxError> {
        let table = match record {
            Record::Line(line) => return Ok(Rendered::Line(line)),
            Record::Rows(table) => table,
        };
        let header = match &self.header {
            None if table.rows() == 0 => return Ok(Rendered::Nothing),
            None => self.csv.map_or_else(CsvHeader::default, |csv| {
                csv.configure(CsvHeader::default())
            }),
            Some(header) => match Rendered::rows(table, header.clone(), starts_file) {
                Err(_) if self.widens() => CsvHeader::clone(header),
                rendered => return rendered,
            },
        };
        let before = header.names().len();
        let header = header.widen(table, MAX_COLUMNS)?;
        self.check_widening(before, &header)?;
        if header.names().len() == 0 {
            return Err(Poison::new(NO_COLUMNS).kind("no_columns").into());
        }
        Rendered::rows(table, Arc::new(header), true)
    }

    /// A column stays for good, and costs every later row a byte. `before` is how many there were.
    fn check_widening(&self, before: usize, header: &CsvHeader) -> Result<(), Poison> {
        let columns = self.csv.and_then(|csv| csv.columns.as_ref());
        let most = columns.map_or(0, |set| set.names().len()) + MAX_ADDED;
        let mut added = header.names().skip(before);
        let count = added.len();
        let problem = if count > 0 && before + count > most {
            format!(
                "the file would have {} columns, and may grow to {most}",
                before + count
            )
        } else if before > 0 && count > MAX_ADDED_AT_ONCE {
            format!("the message has {count} new fields, and may add {MAX_ADDED_AT_ONCE} columns")
        } else if added.any(|name| name.len() > MAX_NAME_LEN) {
            format!("a new field's name is over {MAX_NAME_LEN} bytes long")
        } else {
            return Ok(());
        };
        let remedy = "If such fields are meant, name them in `Csv::columns`, or write JSON Lines";
        Err(Poison::new(format!("{problem}. {remedy}")).kind("too_large"))
    }

    fn widens(&self) -> bool {
        self.csv
            .is_some_and(|csv| csv.widens || csv.columns.is_none())
    }
}

impl<'a> Rendered<'a> {
    fn rows(table: &'a Table, header: Arc<CsvHeader>, has_header: bool) -> Result<Self, BoxError> {
        let rows = Rows {
            table,
            header,
            has_header,
        };
        let mut measure = Measure::default();
        rows.write_to(&mut measure)?;
        Ok(Self::Rows(rows, measure))
    }

    pub(super) fn len(&self) -> u64 {
        match self {
            Self::Nothing => 0,
            Self::Line(line) => line.len() as u64 + 1,
            Self::Rows(_, measure) => measure.len,
        }
    }

    pub(super) fn needs_new_file(&self) -> bool {
        matches!(self, Self::Rows(rows, _) if rows.has_header)
    }

    pub(super) fn write_to(&self, out: &mut impl Write) -> io::Result<()> {
        match self {
            Self::Nothing => Ok(()),
            Self::Line(line) => out.write_all(line).and_then(|()| out.write_all(b"\n")),
            Self::Rows(_, measure) if measure.len <= MAX_KEPT => out.write_all(&measure.kept),
            Self::Rows(rows, _) => rows.write_to(out).map_err(|error| {
                error
                    .downcast()
                    .map_or_else(io::Error::other, |error| *error)
            }),
        }
    }
}

impl Rows<'_> {
    fn write_to(&self, out: &mut impl Write) -> Result<(), BoxError> {
        if self.has_header {
            self.header.write(&mut *out)?;
        }
        self.header.write_rows(self.table, out)
    }
}

impl Write for Measure {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.len += bytes.len() as u64;
        if self.len <= MAX_KEPT {
            self.kept.extend_from_slice(bytes);
        }
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
