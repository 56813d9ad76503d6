use bytes::Bytes;
use serde::Serialize;
use udsink_core::{Message, Outcome, Poison};

use crate::finite;
use crate::json_row::JsonRow;

/// What a message does to the table, for [`PostgresTable::actions`](crate::PostgresTable::actions).
///
/// A row is anything that serializes as a JSON object, with a field for each column that it sets.
///
/// ```
/// use serde_json::json;
/// use udsink::sinks::RowAction;
///
/// let write = RowAction::write(&json!({"id": 7, "name": "Ada"}))?;
/// let delete = RowAction::delete(&json!({"id": 7}))?;
/// assert!(RowAction::write(&[7]).is_err());
/// # Ok::<(), udsink::BoxError>(())
/// ```
#[derive(Debug, Clone)]
#[must_use]
pub struct RowAction {
    pub(crate) row: JsonRow,
    pub(crate) is_delete: bool,
    confirmation: Option<Box<Message>>,
}

impl RowAction {
    /// Inserts the row or, if it has the key of one that is there, updates that one.
    ///
    /// A float that is infinite or not a number is an error, because JSON would turn it into
    /// `null`. To store one, give it as a string, such as `"NaN"`.
    pub fn write(row: &impl Serialize) -> Result<Self, Poison> {
        let refuse = |error| {
            Poison::new(format!("the row cannot be serialized: {error}")).kind("invalid_value")
        };
        let json = serde_json::to_string(row).map_err(refuse)?;
        if json.contains("null") {
            finite::check(row).map_err(refuse)?;
        }
        Self::shared(json.into())
    }

    /// Like [`write`](Self::write), for a row that is JSON already. Its numbers keep every digit.
    pub fn json(row: &[u8]) -> Result<Self, Poison> {
        Self::shared(Bytes::copy_from_slice(row))
    }

    /// Deletes the row that has this one's key, if there is one.
    ///
    /// It needs the key's fields, and the [version](crate::PostgresTable::version) if the table has
    /// one. Other fields are ignored.
    pub fn delete(row: &impl Serialize) -> Result<Self, Poison> {
        let mut action = Self::write(row)?;
        action.is_delete = true;
        Ok(action)
    }

    /// Sends this message to the on-success sink once the action is committed.
    ///
    /// Older engines would drop it, so call
    /// [`with_minimum_numaflow_version("1.8.1")`](udsink_core::Server::with_minimum_numaflow_version).
    pub fn confirm(mut self, message: Message) -> Self {
        self.confirmation = Some(Box::new(message));
        self
    }

    /// Like [`json`](Self::json), with no copy.
    pub(crate) fn shared(json: Bytes) -> Result<Self, Poison> {
        Ok(Self {
            row: JsonRow::new(json)?,
            is_delete: false,
            confirmation: None,
        })
    }

    pub(crate) fn outcome(&self) -> Outcome {
        match &self.confirmation {
            Some(message) => Outcome::on_success(Some(Message::clone(message))),
            None => Outcome::success(),
        }
    }
}
