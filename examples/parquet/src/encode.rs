//! Turns a window into a Parquet file, one row group at a time.

use std::mem;

use parquet::basic::Compression;
use parquet::file::{properties::WriterProperties, writer::SerializedFileWriter};
use parquet::record::RecordWriter;
use udsink::BoxError;
use udsink::window::Closed;

use crate::bucket::Upload;

/// The rows that are held at once take about this much memory.
const ROW_GROUP_BYTES: usize = 8 << 20;

pub async fn encode<T>(window: &Closed<T>, upload: &mut Upload) -> Result<(), BoxError>
where
    for<'a> &'a [T]: RecordWriter<T>,
{
    let mut rows = Vec::new();
    let properties = WriterProperties::builder().set_compression(Compression::SNAPPY);
    let schema = rows.as_slice().schema()?;
    let mut file = SerializedFileWriter::new(Vec::new(), schema, properties.build().into())?;
    let mut items = window.items();
    let mut bytes = 0;
    while let Some(item) = items.next().await? {
        bytes += size_of::<T>() + item.datum.value().len();
        rows.push(item.value);
        if bytes >= ROW_GROUP_BYTES {
            append(&mut file, &mut rows)?;
            upload.write(mem::take(file.inner_mut())).await?;
            bytes = 0;
        }
    }
    if !rows.is_empty() {
        append(&mut file, &mut rows)?;
    }
    upload.write(file.into_inner()?).await
}

/// Moves the rows into a row group.
fn append<T>(file: &mut SerializedFileWriter<Vec<u8>>, rows: &mut Vec<T>) -> Result<(), BoxError>
where
    for<'a> &'a [T]: RecordWriter<T>,
{
    let mut group = file.next_row_group()?;
    rows.as_slice().write_to_row_group(&mut group)?;
    group.close()?;
    rows.clear();
    Ok(())
}
