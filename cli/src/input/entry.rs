use udsink_proto::sink::v1::sink_request::Request;

/// One message of the input.
#[derive(Debug, Clone, PartialEq)]
pub(crate) struct Entry {
    /// The line on which it starts, from 1.
    pub(crate) line: u64,
    /// The message as the engine sends it on the first try. Unless the input says otherwise, its
    /// id is `input-N-0` for the Nth message, its event time is now, and it has no watermark.
    pub(crate) request: Request,
}
