//! The messages. They differ only in their number, so the audit can check each byte.

use std::sync::LazyLock;

use udsink_proto::Timestamp;
use udsink_proto::metadata::{KeyValueGroup, Metadata};
use udsink_proto::sink::v1::sink_request::Request;

const HEAD: &str = r#"{"n":""#;
const DIGITS: usize = 15;
/// It has no period, so that two torn lines do not make a whole one.
static TAIL: LazyLock<String> = LazyLock::new(|| {
    let noise = |n: u64| format!("{:016x}", n.wrapping_mul(0x9e37_79b9_7f4a_7c15));
    format!(r#"","pad":"{}"}}"#, String::from_iter((1..=14).map(noise)))
});

pub(crate) fn with_mark(mark: &str) -> String {
    [HEAD, mark, &TAIL].concat()
}

/// A JSON value of 256 bytes.
pub fn value(number: u64) -> String {
    with_mark(&format!("{number:0DIGITS$}"))
}

/// The number of a value that is whole.
pub fn number(line: &[u8]) -> Option<u64> {
    let digits = line
        .strip_prefix(HEAD.as_bytes())?
        .strip_suffix(TAIL.as_bytes())?;
    let digits = str::from_utf8(digits).ok()?;
    digits.parse().ok().filter(|_| digits.len() == DIGITS)
}

/// The message, as the engine sends it. Ids come round again, as they do after a source is reset.
pub fn request(number: u64, retry_count: u32) -> Request {
    let key_value = [("retry_count".into(), retry_count.to_string().into())].into();
    Request {
        id: format!("in-{}-0", number % 1000),
        keys: vec![format!("k{}", number % 4)],
        value: value(number).into(),
        event_time: Some(Timestamp {
            seconds: 1_700_000_000 + (number / 1000).cast_signed(),
            nanos: (number % 1000) as i32 * 1_000_000,
        }),
        metadata: Some(Metadata {
            sys_metadata: [("sink".into(), KeyValueGroup { key_value })].into(),
            ..Metadata::default()
        }),
        ..Request::default()
    }
}
