//! Each test has a PostgreSQL cluster of its own. PostgreSQL's programs and `pgbouncer` must be on
//! the path. The tests of `example-postgres` cover TLS, outages and failovers, in a process.

mod helpers;
mod migrations;
mod model;
mod order;
mod refusals;
mod rows;
mod sessions;
mod values;
