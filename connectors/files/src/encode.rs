use std::sync::Arc;

use bytes::Bytes;
use udsink_core::convert::{self, Boxed, Convert};
use udsink_core::{BoxError, Datum};

/// It is shared, because each change of a setting builds the sink anew.
pub(super) type Encoder = Arc<Boxed<Bytes>>;

pub(super) fn encoder<T: Into<Bytes> + 'static, E: Into<BoxError> + 'static>(
    encode: impl Fn(&Datum) -> Result<T, E> + Send + Sync + 'static,
) -> Encoder {
    Arc::new(convert::boxed(encode.map(Into::into)))
}
