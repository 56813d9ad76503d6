//! A Numaflow sink for any PostgreSQL table. Start from [`Postgres`].

mod action;
mod builder;
mod catalog;
mod connect;
mod connection;
mod database;
mod errors;
mod finite;
mod json_row;
#[cfg(feature = "mirror")]
mod mirror;
mod plan;
mod session;
mod settings;
mod sql;
mod statement;
mod target;
mod tls;
mod value;
mod writer;

pub use action::RowAction;
pub use builder::{Postgres, PostgresTable};
#[cfg(feature = "mirror")]
pub use mirror::MirroredChange;
