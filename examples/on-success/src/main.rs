//! Takes orders, and shows each kind of response. Its destination is stdout.
//!
//! The same program is also the vertex's on-success sink, which prints the confirmations, and its
//! fallback sink, which keeps dead letters under `OUT_DIR`.

use std::io::{self, Write};

use serde::Deserialize;
use tokio::sync::mpsc::Receiver;
use udsink::sinks::{DeadLetters, Stdout};
use udsink::{BoxError, ByRole, Message, Response, Server, SinkRequest, Sinker, convert};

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

struct Orders;

#[udsink::async_trait]
impl Sinker for Orders {
    async fn sink(&self, mut input: Receiver<SinkRequest>) -> Vec<Response> {
        let mut responses = Vec::new();
        while let Some(request) = input.recv().await {
            responses.push(respond(request));
        }
        responses
    }
}

fn respond(request: SinkRequest) -> Response {
    // No retry can fix bad data, so it goes to the fallback sink. A `Response` has no room for the
    // reason, which an adapter such as `udsink::each` would pass on.
    let Ok(order) = serde_json::from_slice::<Order>(&request.value) else {
        return Response::fallback(request.id);
    };
    // A fault of the destination may pass, so the engine should try again.
    if let Err(error) = store(&order, request.retry_count()) {
        return Response::failure(request.id, error.to_string());
    }
    match order.confirm {
        None => Response::ok(request.id),
        Some(Confirm::Original) => Response::on_success(request.id, None),
        Some(Confirm::Receipt) => {
            let receipt = format!("receipt for order {}", order.order);
            // A new message without keys would erase the original's.
            let message = Message::new(receipt.into_bytes()).with_keys(request.keys);
            Response::on_success(request.id, message.build())
        }
    }
}

fn store(order: &Order, retry_count: Option<u32>) -> io::Result<()> {
    if retry_count.is_some_and(|count| count < order.outages) {
        return Err(io::Error::other("the order store is not answering"));
    }
    writeln!(
        io::stdout(),
        "stored order {}, of {} cents",
        order.order,
        order.cents
    )
}

#[tokio::main]
async fn main() -> Result<(), BoxError> {
    let _telemetry = udsink::telemetry::init()?;
    // Only this container's sinker is built, so only the fallback sink needs `OUT_DIR`.
    let sinks = ByRole::primary(async || Ok(Orders))
        .on_success(async || Ok(Stdout::new(convert::bytes)))
        .fallback(async || {
            let root = std::env::var_os("OUT_DIR");
            let root = root.ok_or("set OUT_DIR to the directory for the dead letters")?;
            Ok(DeadLetters::new(root)?.rotate_at(100 << 20))
        });
    // An older engine would take on-success for success, and confirm nothing.
    Server::new(sinks.build().await?)
        .with_minimum_numaflow_version("1.8.0")
        .start()
        .await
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
        let deliveries = Engine::new(super::Orders).run(orders).await;
        let stories: Vec<_> = deliveries
            .iter()
            .map(|story| (story.fate, story.attempts))
            .collect();
        assert_eq!(
            stories,
            [
                (Fate::Success, 1),
                (Fate::OnSuccess, 3),
                (Fate::Fallback, 1)
            ]
        );
        let receipt = deliveries[1].forwarded.as_ref().map(|datum| datum.value());
        assert_eq!(receipt, Some(&b"receipt for order 2"[..]));
    }
}
