//! A statement with its parameters, each of which is an array with an element for each row.

use bytes::{BufMut, BytesMut};
use tokio_postgres::types::{IsNull, ToSql, Type, to_sql_checked};
use tokio_postgres::{Client, Error};
use udsink_core::BoxError;

pub(crate) struct Statement {
    pub(crate) sql: String,
    pub(crate) arrays: Vec<TextArray>,
}

impl Statement {
    /// With no parameters, the text may hold several statements.
    pub(crate) fn plain(sql: impl Into<String>) -> Self {
        Self {
            sql: sql.into(),
            arrays: Vec::new(),
        }
    }

    pub(crate) async fn execute(&self, client: &Client) -> Result<(), Error> {
        if self.arrays.is_empty() {
            return client.batch_execute(&self.sql).await;
        }
        let parameters = Vec::from_iter(self.arrays.iter().map(TextArray::parameter));
        client.execute_typed(&self.sql, &parameters).await?;
        Ok(())
    }
}

/// A `text[]` in PostgreSQL's binary format, in which no element needs quoting.
#[derive(Debug, Default)]
pub(crate) struct TextArray {
    len: usize,
    elements: Vec<u8>,
}

impl TextArray {
    pub(crate) fn parameter(&self) -> (&(dyn ToSql + Sync), Type) {
        (self, Type::TEXT_ARRAY)
    }
}

impl<'a> FromIterator<Option<&'a str>> for TextArray {
    fn from_iter<I: IntoIterator<Item = Option<&'a str>>>(texts: I) -> Self {
        let mut array = Self::default();
        for text in texts {
            array.len += 1;
            match text {
                // The client refuses a parameter of 2 GiB, so no length that wraps is ever sent.
                Some(text) => {
                    array.elements.put_i32(text.len() as i32);
                    array.elements.put_slice(text.as_bytes());
                }
                None => array.elements.put_i32(-1),
            }
        }
        array
    }
}

impl ToSql for TextArray {
    fn to_sql(&self, _: &Type, out: &mut BytesMut) -> Result<IsNull, BoxError> {
        out.put_i32(1); // dimensions
        out.put_i32(1); // may have nulls
        out.put_u32(Type::TEXT.oid());
        out.put_i32(self.len.try_into()?);
        out.put_i32(1); // the first index
        out.put_slice(&self.elements);
        Ok(IsNull::No)
    }

    fn accepts(ty: &Type) -> bool {
        *ty == Type::TEXT_ARRAY
    }

    to_sql_checked!();
}
