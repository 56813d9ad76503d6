//! `Postgres::mirror`, against real servers. `.ci/run servers/postgres` runs these.

mod model;
mod order;
mod property;
mod schema;
mod support;
mod values;
