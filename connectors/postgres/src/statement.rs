//! A statement with its parameters, each of which is an array with an element for each row.

use bytes::{BufMut, BytesMut};
use tokio_postgres::types::{IsNull, ToSql, Type, to_sql_checked};
use udsink_core::BoxError;

use crate::value::Encoded;

pub(crate) struct Statement {
    /// Prepared statements are found by this text, so it must decide the parameters' types.
    pub(crate) sql: String,
    pub(crate) arrays: Vec<Array>,
    /// Whether the server may keep its plan. That is unsafe for one that searches a user's table:
    /// a plan that was made while the table was small would go on reading all of it.
    pub(crate) keeps_plan: bool,
}

impl Statement {
    pub(crate) fn new(sql: impl Into<String>, arrays: Vec<Array>) -> Self {
        Self {
            sql: sql.into(),
            arrays,
            keeps_plan: false,
        }
    }

    /// With no parameters, the text may hold several statements.
    pub(crate) fn plain(sql: impl Into<String>) -> Self {
        Self::new(sql, Vec::new())
    }
}

/// An array in PostgreSQL's binary format, in which no element needs quoting.
#[derive(Debug)]
pub(crate) struct Array {
    element: Type,
    len: usize,
    elements: Vec<u8>,
}

impl Array {
    /// The values must all be of the type `element`.
    pub(crate) fn new<'a>(
        element: &Type,
        values: impl ExactSizeIterator<Item = Option<&'a Encoded<'a>>>,
    ) -> Self {
        let len = values.len();
        let mut elements = Vec::with_capacity(len * 24);
        for value in values {
            match value {
                Some(value) => value.write(&mut elements),
                None => elements.put_i32(-1),
            }
        }
        Self {
            element: element.clone(),
            len,
            elements,
        }
    }

    pub(crate) fn of_flags(flags: impl ExactSizeIterator<Item = bool>) -> Self {
        let values = [Encoded::Boolean(false), Encoded::Boolean(true)];
        Self::new(
            &Type::BOOL,
            flags.map(|flag| Some(&values[usize::from(flag)])),
        )
    }

    #[cfg(feature = "mirror")]
    pub(crate) fn of_texts<'a>(texts: impl Iterator<Item = Option<&'a str>>) -> Self {
        let values = Vec::from_iter(texts.map(|text| Some(Encoded::Text(text?.into()))));
        Self::new(&Type::TEXT, values.iter().map(Option::as_ref))
    }

    pub(crate) fn sql_type(&self) -> Type {
        match self.element {
            Type::BOOL => Type::BOOL_ARRAY,
            Type::INT8 => Type::INT8_ARRAY,
            Type::FLOAT4 => Type::FLOAT4_ARRAY,
            Type::FLOAT8 => Type::FLOAT8_ARRAY,
            Type::UUID => Type::UUID_ARRAY,
            Type::BYTEA => Type::BYTEA_ARRAY,
            Type::DATE => Type::DATE_ARRAY,
            Type::TIMESTAMP => Type::TIMESTAMP_ARRAY,
            Type::TIMESTAMPTZ => Type::TIMESTAMPTZ_ARRAY,
            _ => Type::TEXT_ARRAY,
        }
    }

    pub(crate) fn parameter(&self) -> (&(dyn ToSql + Sync), Type) {
        (self, self.sql_type())
    }
}

impl ToSql for Array {
    fn to_sql(&self, _: &Type, out: &mut BytesMut) -> Result<IsNull, BoxError> {
        out.put_i32(1); // dimensions
        out.put_i32(1); // may have nulls
        out.put_u32(self.element.oid());
        out.put_i32(self.len.try_into()?);
        out.put_i32(1); // the first index
        out.put_slice(&self.elements);
        Ok(IsNull::No)
    }

    /// The server checks the elements' type.
    fn accepts(_: &Type) -> bool {
        true
    }

    to_sql_checked!();
}
