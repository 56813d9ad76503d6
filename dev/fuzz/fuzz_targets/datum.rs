//! Any bytes give the values that prost finds, or a clean error.
#![no_main]

#[path = "../../../sdk/core/tests/decoder/oracle.rs"]
mod oracle;

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    oracle::agrees_with_prost(bytes);
});
