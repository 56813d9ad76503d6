//! Each test has a PostgreSQL cluster of its own. PostgreSQL's programs, `pgbouncer` and `openssl`
//! must be on the path.

mod columns;
mod encryption;
mod outages;
mod refusals;
mod relay;
mod settings;
mod sink;
mod storing;
mod verify;
