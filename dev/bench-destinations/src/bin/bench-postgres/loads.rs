//! The tables, and the messages that are written to them.

use serde_json::{Value, json};

const NARROW: &str = "id text PRIMARY KEY, customer text NOT NULL, cents bigint NOT NULL";
const TEN_COLUMNS: &str = "id bigint PRIMARY KEY, customer text NOT NULL, amount numeric(12, 2), \
    quantity int, weight float8, is_paid bool, created_at timestamptz, reference uuid, \
    attributes jsonb, note text";
const SECOND_KEY: &str = "id text PRIMARY KEY, customer text NOT NULL UNIQUE, cents bigint";

pub(crate) struct Load {
    pub(crate) name: &'static str,
    pub(crate) columns: &'static str,
    pub(crate) messages: usize,
    pub(crate) message: fn(usize) -> Value,
    /// The row that the table has for each message before the clock starts.
    pub(crate) before: Option<fn(usize) -> Value>,
}

pub(crate) fn all() -> Vec<Load> {
    let load = |name, columns, messages, message| Load {
        name,
        columns,
        messages,
        message,
        before: None,
    };
    vec![
        load("narrow", NARROW, 100_000, narrow),
        load("ten-columns", TEN_COLUMNS, 50_000, ten_columns),
        Load {
            before: Some(ten_columns),
            ..load("updates", TEN_COLUMNS, 50_000, updated)
        },
        load("differing-fields", TEN_COLUMNS, 50_000, differing_fields),
        load("large-values", NARROW, 2_000, large_value),
        load("second-key", SECOND_KEY, 50_000, unique_customer),
        load("narrow-million", NARROW, 1_000_000, narrow),
        load("ten-columns-500k", TEN_COLUMNS, 500_000, ten_columns),
    ]
}

fn scatter(number: usize) -> u64 {
    (number as u64 + 1).wrapping_mul(0x9e37_79b9_7f4a_7c15)
}

fn narrow(number: usize) -> Value {
    json!({
        "id": format!("{:016x}", scatter(number)),
        "customer": format!("customer-{}", number % 5000),
        "cents": number * 7 % 10_000,
    })
}

fn unique_customer(number: usize) -> Value {
    let mut row = narrow(number);
    row["customer"] = format!("customer-{number}").into();
    row
}

/// About 32 KB of text.
fn large_value(number: usize) -> Value {
    let words = (0..2000).map(|word| format!("{:x} ", scatter(number * 2000 + word) >> 4));
    let mut row = narrow(number);
    row["customer"] = String::from_iter(words).into();
    row
}

fn ten_columns(number: usize) -> Value {
    let random = scatter(number);
    json!({
        "id": number,
        "customer": format!("customer-{}", number % 5000),
        "amount": (random % 100_000) as f64 / 100.0,
        "quantity": number % 17,
        "weight": (random % 9973) as f64 / 7.0,
        "is_paid": number.is_multiple_of(3),
        "created_at": format!("2025-01-31T09:{:02}:{:02}.{:03}Z", number / 60 % 60, number % 60, number % 1000),
        "reference": format!("{:08x}-9c0b-4ef8-bb6d-{:012x}", random >> 32, random >> 16),
        "attributes": {"channel": "web", "tags": ["new", "gift"], "visits": number % 40},
        "note": "Leave it at the \"side\" door, please",
    })
}

fn updated(number: usize) -> Value {
    let mut row = ten_columns(number + 1);
    row["id"] = number.into();
    row
}

/// Each of six fields is in half of the messages, which makes 64 shapes.
fn differing_fields(number: usize) -> Value {
    let optional = [
        "amount",
        "quantity",
        "weight",
        "is_paid",
        "attributes",
        "note",
    ];
    let mut row = ten_columns(number);
    let fields = row.as_object_mut().expect("an object");
    for (bit, name) in optional.into_iter().enumerate() {
        if scatter(number) >> (50 + bit) & 1 == 1 {
            fields.remove(name);
        }
    }
    row
}
