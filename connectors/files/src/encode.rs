use bytes::Bytes;

use udsink_core::connector::{Diverter, KeyOrder};
use udsink_core::convert::{self, Boxed, Convert};
use udsink_core::{BoxError, Datum};

pub(super) type Encoder = Boxed<Bytes>;

pub(super) fn encoder<T: Into<Bytes> + 'static, E: Into<BoxError> + 'static>(
    encode: impl Fn(&Datum) -> Result<T, E> + Send + Sync + 'static,
) -> Encoder {
    convert::boxed(encode.map(Into::into))
}

/// A message that is ready to be written.
pub(super) struct Encoded<T> {
    pub(super) index: usize,
    pub(super) datum: Datum,
    pub(super) value: T,
}

/// Settles the messages that do not encode, and returns those that may be written.
pub(super) fn batch<T>(
    datums: Vec<Datum>,
    diverter: &Diverter,
    encode: impl Fn(&Datum) -> Result<T, BoxError>,
) -> (KeyOrder, Vec<Encoded<T>>) {
    let mut messages = Vec::with_capacity(datums.len());
    let keep = |index, datum, value| {
        messages.push(Encoded {
            index,
            datum,
            value,
        })
    };
    let order = KeyOrder::converting(datums, |datum| diverter.convert(&encode, datum), keep);
    (order, messages)
}
