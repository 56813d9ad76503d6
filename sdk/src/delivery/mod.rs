//! The order in which messages are written.

mod key_order;

pub use key_order::KeyOrder;
