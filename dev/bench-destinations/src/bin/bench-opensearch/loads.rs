//! The documents. The less work one is for the server, the more the sink's own time counts.

use std::hash::{DefaultHasher, Hash, Hasher};

use serde_json::{Value, json};

pub(crate) struct Load {
    pub(crate) name: &'static str,
    /// The server refreshes an index once a second, so a round must last several seconds to be fair.
    pub(crate) len: usize,
    pub(crate) document: fn(usize) -> Value,
}

pub(crate) const LOADS: [Load; 2] = [
    Load {
        name: "logs",
        len: 100_000,
        document: log_event,
    },
    Load {
        name: "orders",
        len: 300_000,
        document: order,
    },
];

fn log_event(number: usize) -> Value {
    let draw = |field: u8, choices: u64| scatter((number, field)) % choices;
    let minute = number / 60_000 % 60;
    let second = number / 1000 % 60;
    let milli = number % 1000;
    let message = Vec::from_iter((20..32).map(|field| word(draw(field, 5000))));
    let level = ["info", "warn", "error"][draw(0, 3) as usize];
    let method = ["GET", "POST", "PUT"][draw(1, 3) as usize];
    let status = [200, 404, 500][draw(2, 3) as usize];
    json!({
        "@timestamp": format!("2026-01-05T08:{minute:02}:{second:02}.{milli:03}Z"),
        "level": level,
        "service": format!("service-{}", draw(3, 20)),
        "host": format!("node-{}", draw(4, 200)),
        "trace_id": format!("{:016x}{:016x}", draw(5, u64::MAX), draw(6, u64::MAX)),
        "client_ip": format!("10.{}.{}.{}", draw(7, 256), draw(8, 256), draw(9, 256)),
        "user": format!("user-{}", draw(10, 50_000)),
        "method": method,
        "path": format!("/api/{}/{}", word(draw(11, 50)), draw(12, 100_000)),
        "status": status,
        "bytes": draw(13, 100_000),
        "duration_ms": draw(14, 2000),
        "message": message.join(" "),
    })
}

fn order(number: usize) -> Value {
    let words = ["green", "tea", "coffee", "roast", "fair", "trade", "leaf"];
    let text = Vec::from_iter((1..20).map(|word| words[number / word % words.len()]));
    let customer = format!("customer-{}", number % 5000);
    let cents = number * 7 % 10_000;
    json!({"order": number, "customer": customer, "cents": cents, "text": text.join(" ")})
}

/// A made-up word of three to nine letters.
fn word(number: u64) -> String {
    let letter = |at| char::from(b'a' + (scatter((number, at)) % 26) as u8);
    (0..3 + number % 7).map(letter).collect()
}

fn scatter(value: impl Hash) -> u64 {
    let mut hasher = DefaultHasher::new();
    value.hash(&mut hasher);
    hasher.finish()
}
