//! Why a value was not decoded.

use udsink_core::Poison;

#[derive(Debug)]
pub(crate) enum Fault {
    /// It is not what its schema or its column calls for.
    Invalid(&'static str),
    /// It has several readings. These are the cause and the setting that ends it.
    Ambiguous(&'static str, &'static str),
}

pub(crate) const SEND_SCHEMAS: &str = "`value.converter.schemas.enable=true`";

impl Fault {
    pub(crate) fn in_column(self, column: &str) -> Poison {
        match self {
            Self::Invalid(what) => {
                Poison::new(format!("the value of `{column}` is not {what}")).kind("invalid_value")
            }
            Self::Ambiguous(cause, setting) => {
                let text = format!("the value of `{column}` {cause}: set {setting} in Debezium");
                Poison::new(text).kind("ambiguous_value")
            }
        }
    }
}
