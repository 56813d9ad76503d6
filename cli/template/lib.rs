//! A user-defined sink for Numaflow.

use std::io::{self, Write};

use serde::Deserialize;
use udsink::{Batch, Sinker, convert};

/// What a message holds. One that does not convert goes to the fallback sink.
#[derive(Deserialize)]
struct Order {
    id: u64,
    item: String,
}

/// The sink, for a server to serve or another sink to build on.
// `move` lets the handler own a client. `use<>` says that the sink borrows none of the arguments.
pub fn sink() -> impl Sinker + Send + Sync + use<> {
    udsink::batch(convert::json::<Order>, async move |orders: Batch<Order>| {
        // An error is retried, and so is a call that takes over 60 s. Return `udsink::Poison` for
        // data that no retry can fix, and `udsink::Throttled` when asked to slow down.
        store(&orders).await?;
        Ok(())
    })
}

/// Replace stdout with your destination. Return only once the orders are stored, and make it
/// harmless to store one twice.
async fn store(orders: &Batch<Order>) -> io::Result<()> {
    let mut out = io::stdout().lock();
    for order in orders.values() {
        writeln!(out, "stored order {}: {:?}", order.id, order.item)?;
    }
    out.flush()
}

#[cfg(test)]
mod tests {
    use udsink::ResponseType::{FallBack, Success};

    #[tokio::test]
    async fn an_order_is_stored_and_bad_data_goes_to_the_fallback() {
        let values = [r#"{"id": 1, "item": "tea"}"#, r#"{"id": "one"}"#];
        let outcomes = udsink::testing::send(&super::sink(), values).await;
        assert_eq!(outcomes.types(), [Success, FallBack]);
    }
}
