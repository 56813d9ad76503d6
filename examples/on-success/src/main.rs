//! Stores orders, and confirms some of them. Its destination is stdout.
//!
//! The same program is also the vertex's on-success sink, which prints the confirmations, and its
//! fallback sink, which keeps dead letters under `OUT_DIR`.

use std::collections::HashMap;
use std::io::{self, Write};
use std::sync::Arc;

use serde::Deserialize;
use tokio::sync::Mutex;
use udsink::sinks::{DeadLetters, Stdout};
use udsink::{BoxError, ByRole, Item, Message, Outcome, Server, Sinker, convert};

/// A message that does not convert to this goes to the fallback sink, with the reason.
#[derive(Deserialize)]
struct Order {
    order: u64,
    cents: u64,
    /// What the on-success sink should get, if anything.
    confirm: Option<Confirm>,
    /// How many tries fail first. It stands in for a destination that is down for a while.
    #[serde(default)]
    outages: u32,
}

#[derive(Deserialize)]
#[serde(rename_all = "lowercase")]
enum Confirm {
    Original,
    Receipt,
}

fn orders() -> impl Sinker + Send + Sync {
    let store = Arc::new(Store::default());
    udsink::each(convert::json, async move |item: Item<Order>| {
        let order = item.value;
        // After an error, the sink waits a moment and tries this order again.
        store.insert(&order).await?;
        Ok(match order.confirm {
            None => Outcome::success(),
            Some(Confirm::Original) => Outcome::on_success(None),
            Some(Confirm::Receipt) => {
                let receipt = format!("receipt for order {}", order.order);
                Message::new(receipt.into_bytes()).into()
            }
        })
    })
}

/// Stands in for a database.
#[derive(Default)]
struct Store {
    /// How often each order that is not stored yet has been tried.
    tries: Mutex<HashMap<u64, u32>>,
}

impl Store {
    async fn insert(&self, order: &Order) -> io::Result<()> {
        let Order {
            order,
            cents,
            outages,
            ..
        } = order;
        let mut tries = self.tries.lock().await;
        let failed = tries.remove(order).unwrap_or_default();
        if failed < *outages {
            tries.insert(*order, failed + 1);
            return Err(io::Error::other("the order store is not answering"));
        }
        writeln!(io::stdout(), "stored order {order}, of {cents} cents")
    }
}

fn main() -> Result<(), BoxError> {
    udsink::run(async {
        let _telemetry = udsink::telemetry::init()?;
        // Only this container's sinker is built, so only the fallback sink needs `OUT_DIR`.
        let sinks = ByRole::primary(async || Ok(orders()))
            .on_success(async || Ok(Stdout::new(convert::bytes)))
            .fallback(async || {
                let root = std::env::var_os("OUT_DIR");
                let root = root.ok_or("set OUT_DIR to the directory for the dead letters")?;
                Ok(DeadLetters::new(root)?.rotate_at(100 << 20))
            });
        // An engine before 1.8.0 would take on-success for success, and confirm nothing. 1.8.1 is the
        // first version that a sink can recognise.
        Server::new(sinks.build().await?)
            .with_minimum_numaflow_version("1.8.1")
            .start()
            .await
    })
}

#[cfg(test)]
mod tests {
    use udsink::testing::{Engine, Fate};

    #[tokio::test]
    async fn each_kind_of_order_ends_where_it_should() {
        let orders = [
            r#"{"order":1,"cents":5}"#,
            r#"{"order":2,"cents":5,"confirm":"receipt","outages":2}"#,
            r#"{"order":3,"cents":-5}"#,
        ];
        let deliveries = Engine::new(super::orders()).run(orders).await;
        let stories: Vec<_> = deliveries
            .iter()
            .map(|story| (story.fate, story.attempts))
            .collect();
        assert_eq!(
            stories,
            [
                (Fate::Success, 1),
                (Fate::OnSuccess, 1),
                (Fate::Fallback, 1)
            ]
        );
        let receipt = deliveries[1].forwarded.as_ref().map(|datum| datum.value());
        assert_eq!(receipt, Some(&b"receipt for order 2"[..]));
    }
}
