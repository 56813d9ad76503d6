//! A sink for PostgreSQL.
