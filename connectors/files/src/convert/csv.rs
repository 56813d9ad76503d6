use udsink_core::convert::bytes;
use udsink_core::{Datum, Poison};

use super::csv_header::CsvHeader;
use super::table::Table;

/// JSON as CSV text, with a header. Needs the feature `csv`.
///
/// An object is one row. An array of objects is rows under the union of their keys, in the order in
/// which those first appear. Any other JSON is poison.
///
/// ```
/// use udsink::{convert, testing};
///
/// let json = r#"[{"price": 4.50, "note": "=1+1"}, {"price": "-12.50", "tags": ["a"]}]"#;
/// let csv = convert::csv(&testing::request(json).into()).unwrap();
/// assert_eq!(csv, "price,note,tags\n4.50,'=1+1,\n-12.50,,\"[\"\"a\"\"]\"\n");
/// ```
///
/// | JSON | Cell |
/// |---|---|
/// | `null`, or an absent key | empty |
/// | a number or a boolean | as it was written, with every digit |
/// | an object or an array | its JSON |
/// | a string or a key | its text, with a `'` in front if a spreadsheet would run it as a formula. A plain signed number is none |
///
/// Objects that share few keys give text that is far larger than the message, so a table of over 50
/// million cells is poison.
pub fn csv(datum: &Datum) -> Result<String, Poison> {
    let table = Table::from_json(bytes(datum)?)?;
    let header = CsvHeader::default().widen(&table, usize::MAX)?;
    let mut csv = Vec::new();
    if header.names().len() > 0 {
        header.write(&mut csv).map_err(Poison::new)?;
        header.write_rows(&table, &mut csv).map_err(Poison::new)?;
    }
    String::from_utf8(csv).map_err(Poison::new)
}
