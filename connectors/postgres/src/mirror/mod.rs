//! Keeps tables equal to those of a source database, from its change events.
