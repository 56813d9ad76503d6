//! JSON as CSV text. The crate `udsink` has these in `udsink::convert`.

mod csv;
mod csv_header;
mod names;
mod table;

pub use self::csv::csv;
pub use self::csv_header::CsvHeader;
pub use self::table::Table;
