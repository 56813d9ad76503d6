//! Checks that the table's columns can hold an order exactly.
//!
//! PostgreSQL converts what it is given to a column's type, and may round it without an error. A
//! rounded event time would make a later version of an order look no newer than the stored one.

use tokio_postgres::{Client, Row};
use udsink::BoxError;

use crate::errors::classify;

/// A domain counts as the type that it is based on. The time zone is UTC if its offset is zero both
/// now and in half a year.
const COLUMNS: &str = "
    SELECT attname::text AS name,
        CASE base.typtype WHEN 'e' THEN 'enum' ELSE base.typname::text END AS type,
        greatest(atttypmod, own.typtypmod) AS modifier,
        format_type(base.oid, greatest(atttypmod, own.typtypmod)) AS declared,
        format_type(base.oid, -1) AS unlimited,
        extract(timezone FROM now()) = 0 AND extract(timezone FROM now() + '6 months') = 0 AS is_utc
    FROM pg_attribute
    JOIN pg_type own ON own.oid = atttypid
    JOIN pg_type base ON base.oid = coalesce(nullif(own.typbasetype, 0), own.oid)
    WHERE attrelid = 'orders'::regclass AND attname IN ('id', 'customer', 'cents', 'event_time')";

/// The types to cast an order's strings to, quoted for SQL. They have no length, because a cast to
/// `varchar(5)` would cut a longer string short, where the column refuses it.
pub struct Casts {
    pub id: String,
    pub customer: String,
}

pub async fn check(client: &Client) -> Result<Casts, BoxError> {
    let columns = client.query_typed(COLUMNS, &[]).await.map_err(classify)?;
    let cast = |name: &str| {
        let column = columns.iter().find(|c| c.get::<_, &str>("name") == name);
        let column = column.ok_or(format!("the table orders has no column {name}"))?;
        match objection(column) {
            None => Ok(column.get("unlimited")),
            Some(objection) => {
                let declared: &str = column.get("declared");
                Err(format!(
                    "orders.{name} has the type {declared}, {objection}"
                ))
            }
        }
    };
    cast("cents")?;
    cast("event_time")?;
    Ok(Casts {
        id: cast("id")?,
        customer: cast("customer")?,
    })
}

fn objection(column: &Row) -> Option<&'static str> {
    let modifier: i32 = column.get("modifier");
    let has_negative_scale = column.get::<_, &str>("declared").contains('-');
    match (column.get("name"), column.get("type")) {
        ("event_time", "timestamptz" | "timestamp") if (0..3).contains(&modifier) => {
            Some("which rounds milliseconds away: change it to timestamptz")
        }
        ("event_time", "timestamp") if !column.get::<_, bool>("is_utc") => Some(
            "and the session's time zone is not UTC, so a later time can look earlier: change the \
             column to timestamptz or, if it holds UTC, set the role's timezone to UTC",
        ),
        ("event_time", "timestamptz" | "timestamp") => None,
        ("event_time", _) => Some("and must be timestamptz"),
        (_, "int2" | "int4" | "int8") => None,
        ("cents", "numeric") if !has_negative_scale => None,
        ("cents", _) => Some("and must be an integer or a numeric that keeps every digit"),
        (_, "text" | "varchar" | "bpchar" | "citext" | "uuid" | "enum") => None,
        _ => Some("and must be text, a uuid, an integer or an enum"),
    }
}
