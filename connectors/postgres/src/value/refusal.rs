/// Why a column cannot hold a value.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Refusal {
    Value(&'static str),
    /// Every message is likely to have such a value, and the remedy is to change the table.
    Table {
        why: &'static str,
        kind: &'static str,
    },
}

impl From<&'static str> for Refusal {
    fn from(why: &'static str) -> Self {
        Self::Value(why)
    }
}
