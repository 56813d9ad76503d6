//! The order in which messages are written.

mod key_order;

pub(crate) use key_order::KeyOrder;
