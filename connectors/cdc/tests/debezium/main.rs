//! The decoder, on recorded events and on the forms that Debezium's source gives.

mod events;
mod order;
mod values;

use udsink::cdc::{self, Change};
use udsink::{Poison, testing};

fn decode(event: impl ToString) -> Result<Change, Poison> {
    cdc::change(&testing::request(event.to_string()).into())
}

fn kind(poison: &Poison) -> &'static str {
    Poison::kind_in(poison).unwrap_or("none")
}
