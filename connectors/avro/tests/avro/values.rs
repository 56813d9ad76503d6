//! The JSON of each type.

use serde_json::{Value, json};
use udsink_testkit::registry::{bytes, long};

use crate::support::{Pipeline, array, assert_refused, record};

async fn check(schema: Value, cases: &[(Vec<u8>, &str)]) {
    let pipeline = Pipeline::of(&schema);
    for (avro, json) in cases {
        assert_eq!(
            pipeline.decode(&[avro]).await.as_deref(),
            Ok(*json),
            "{schema}"
        );
    }
}

fn logical(base: &str, name: &str) -> Value {
    json!({"type": base, "logicalType": name})
}

fn connect(base: &str, name: &str) -> Value {
    json!({"type": base, "connect.name": name})
}

#[tokio::test]
async fn a_union_is_its_plain_value() {
    let schema = json!([
        "null", "boolean", "int", "long", "float", "double", "string", "bytes",
        {"type": "fixed", "name": "Two", "size": 2},
        {"type": "enum", "name": "Suit", "symbols": ["HEARTS", "SPADES"]},
        array(json!("int")),
        {"type": "map", "values": "int"},
        record("a.Point", &[("x", json!("int"))]),
        record("b.Point", &[("x", logical("int", "date"))]),
    ]);
    let branch = |index, value: &[u8]| [&long(index), value].concat();
    // A block with a negative count gives its size too.
    let two_blocks = [
        long(1),
        long(7),
        long(-2),
        long(2),
        long(8),
        long(9),
        long(0),
    ]
    .concat();
    let cases = [
        (branch(0, &[]), "null"),
        (branch(1, &[1]), "true"),
        (branch(2, &long(i32::MIN.into())), "-2147483648"),
        (branch(3, &long(i64::MAX)), "9223372036854775807"),
        (branch(4, &0.1_f32.to_le_bytes()), "0.1"),
        (
            branch(4, &f32::NEG_INFINITY.to_le_bytes()),
            r#""-Infinity""#,
        ),
        (
            branch(5, &449.49106478873813_f64.to_le_bytes()),
            "449.49106478873813",
        ),
        (branch(5, &f64::NAN.to_le_bytes()), r#""NaN""#),
        (branch(5, &f64::INFINITY.to_le_bytes()), r#""Infinity""#),
        (branch(6, &bytes("Zoë")), r#""Zoë""#),
        (branch(6, &bytes("\"")), r#""\"""#),
        (branch(6, &bytes("\\")), r#""\\""#),
        (branch(6, &bytes("\x1F")), r#""\u001f""#),
        (branch(7, &bytes([0, 255, 16, 1])), r#""AP8QAQ==""#),
        (
            branch(7, &bytes([0x69, 0xB7, 0x1D, 0xD7, 0x6D, 0xF8])),
            r#""\u0061bcd1234""#,
        ),
        (branch(8, b"hi"), r#""aGk=""#),
        (branch(9, &long(1)), r#""SPADES""#),
        (branch(10, &long(0)), "[]"),
        (branch(10, &two_blocks), "[7,8,9]"),
        (branch(11, &long(0)), "{}"),
        (
            branch(11, &[long(1), bytes("a\""), long(5), long(0)].concat()),
            r#"{"a\"":5}"#,
        ),
        (branch(12, &long(1)), r#"{"x":1}"#),
        (branch(13, &long(1)), r#"{"x":"1970-01-02"}"#),
    ];
    check(schema, &cases).await;
}

#[tokio::test]
async fn a_decimal_keeps_every_digit() {
    let of_scale = |scale: i32| json!({"type": "bytes", "logicalType": "decimal", "scale": scale});
    let two_to_the_128 = [&[1][..], &[0; 16]].concat();
    let minus_that = [&[0xFF][..], &[0; 16]].concat();
    // The value is only bytes, so it has no length.
    let cents = [
        (vec![0x04, 0xE2], "12.50"),
        (vec![0xFB, 0x1E], "-12.50"),
        (vec![50], "0.50"),
        (vec![0xFF], "-0.01"),
        (vec![0], "0.00"),
        (
            i128::MIN.to_be_bytes().into(),
            "-1701411834604692317316873037158841057.28",
        ),
        (two_to_the_128, "3402823669209384634633746074317682114.56"),
        (minus_that, "-3402823669209384634633746074317682114.56"),
    ];
    check(of_scale(2), &cents).await;
    check(of_scale(-2), &[(vec![12], "1200"), (vec![0], "0")]).await;
    check(logical("bytes", "decimal"), &[(vec![12], "12")]).await;
    let of_connect = json!({
        "type": "bytes",
        "connect.name": "org.apache.kafka.connect.data.Decimal",
        "connect.parameters": {"scale": "1"},
    });
    check(of_connect, &[(vec![12], "1.2")]).await;
    let big = [bytes([12]), long(3)].concat();
    check(logical("bytes", "big-decimal"), &[(big, "0.012")]).await;

    let fixed =
        json!({"type": "fixed", "name": "F", "size": 2, "logicalType": "decimal", "scale": 1});
    check(fixed, &[(vec![0xFF, 0xFF], "-0.1")]).await;

    let mut variable = record("V", &[("scale", json!("int")), ("value", json!("bytes"))]);
    variable["connect.name"] = "io.debezium.data.VariableScaleDecimal".into();
    let twelve = |scale: i32| [long(scale.into()), bytes([12])].concat();
    let cases = [
        (twelve(1), "1.2"),
        (twelve(i32::MAX), "12e-2147483647"),
        (twelve(i32::MIN), "12e2147483648"),
    ];
    check(variable, &cases).await;
}

#[tokio::test]
async fn dates_and_times_are_iso_8601() {
    let debezium = |base, name| connect(base, &format!("io.debezium.time.{name}"));
    let kafka = |base, name| connect(base, &format!("org.apache.kafka.connect.data.{name}"));
    let cases = [
        (logical("int", "date"), 7363, "1990-02-28"),
        (logical("int", "date"), -719_529, "-0001-12-31"),
        (logical("int", "date"), 2_932_897, "+10000-01-01"),
        (logical("int", "time-millis"), 9_000_001, "02:30:00.001"),
        (
            logical("long", "time-micros"),
            86_400_000_000,
            "24:00:00.000000",
        ),
        (
            logical("long", "timestamp-millis"),
            -1,
            "1969-12-31T23:59:59.999Z",
        ),
        (
            logical("long", "timestamp-micros"),
            -1,
            "1969-12-31T23:59:59.999999Z",
        ),
        (
            logical("long", "timestamp-nanos"),
            -1,
            "1969-12-31T23:59:59.999999999Z",
        ),
        (
            logical("long", "local-timestamp-millis"),
            1,
            "1970-01-01T00:00:00.001",
        ),
        (
            logical("long", "local-timestamp-micros"),
            1,
            "1970-01-01T00:00:00.000001",
        ),
        (
            logical("long", "local-timestamp-nanos"),
            1,
            "1970-01-01T00:00:00.000000001",
        ),
        (kafka("int", "Date"), -1, "1969-12-31"),
        (kafka("int", "Time"), 1, "00:00:00.001"),
        (kafka("long", "Timestamp"), 1, "1970-01-01T00:00:00.001Z"),
        (debezium("int", "Date"), 1, "1970-01-02"),
        (debezium("int", "Time"), 1, "00:00:00.001"),
        (debezium("long", "MicroTime"), 1, "00:00:00.000001"),
        (debezium("long", "NanoTime"), 1, "00:00:00.000000001"),
        (debezium("long", "Timestamp"), 1, "1970-01-01T00:00:00.001"),
        (
            debezium("long", "MicroTimestamp"),
            1,
            "1970-01-01T00:00:00.000001",
        ),
        (
            debezium("long", "NanoTimestamp"),
            1,
            "1970-01-01T00:00:00.000000001",
        ),
    ];
    for (schema, number, text) in cases {
        check(schema, &[(long(number), &format!("\"{text}\""))]).await;
    }
}

#[tokio::test]
async fn what_is_no_date_or_time_stays_an_integer() {
    let debezium = |base, name| connect(base, &format!("io.debezium.time.{name}"));
    let cases = [
        (debezium("int", "Date"), -2_147_472_692),
        (
            debezium("long", "MicroTimestamp"),
            9_223_372_036_825_200_000,
        ),
        (
            debezium("long", "NanoTimestamp"),
            -9_223_372_036_832_400_000,
        ),
        (debezium("long", "NanoTimestamp"), i64::MAX),
        (debezium("long", "MicroDuration"), 5),
        (logical("long", "timestamp-millis"), i64::MIN + 1),
        (logical("int", "time-millis"), 86_400_001),
        (logical("int", "time-millis"), -1),
        (logical("int", "timestamp-millis"), 5),
        (logical("int", "our-own"), 5),
    ];
    for (schema, number) in cases {
        check(schema, &[(long(number), &number.to_string())]).await;
    }
}

#[tokio::test]
async fn a_uuid_and_a_duration_are_text() {
    let fixed =
        |size: u8, name| json!({"type": "fixed", "name": "F", "size": size, "logicalType": name});
    let uuid = r#""00010203-0405-0607-0809-0a0b0c0d0e0f""#;
    check(fixed(16, "uuid"), &[(Vec::from_iter(0..16), uuid)]).await;
    let duration = [1_u32, 2, 3004].map(u32::to_le_bytes).concat();
    check(fixed(12, "duration"), &[(duration, r#""P1M2DT3.004S""#)]).await;
    check(fixed(2, "duration"), &[(b"hi".into(), r#""aGk=""#)]).await;
}

#[tokio::test]
async fn a_value_that_is_only_bytes_has_no_length() {
    check(json!("bytes"), &[(b"hi".into(), r#""aGk=""#)]).await;
}

#[tokio::test]
async fn what_decoding_does_not_need_may_be_odd() {
    let schema = json!({"type": "record", "name": "Order", "namespace": "my-shop", "fields": [
        {"name": "total €", "type": ["null", "int"], "default": "none"},
        {"name": "a", "type": {"type": "string", "name": "Order", "size": "large"}},
        {"name": "b", "type": {"type": "error", "name": "Fault", "fields": []}},
        {"name": "c", "type": {"type": "Fault"}},
    ]});
    let json = r#"{"total €":null,"a":"x","b":{},"c":{}}"#;
    check(schema, &[([long(0), bytes("x")].concat(), json)]).await;
}

#[tokio::test]
async fn bytes_that_do_not_fit_are_poison() {
    let fields = [("id", json!("int")), ("name", json!(["null", "string"]))];
    let pipeline = Pipeline::of(record("Customer", &fields));
    let cases: [(&[&[u8]], &str); 5] = [
        (&[], r#"schema 1: in the field "id""#),
        (&[&long(1 << 31), &long(0)], r#"in the field "id""#),
        (&[&long(1), &long(2)], r#"in the field "name""#),
        (&[&long(1), &long(1), &bytes([0xFF])], "utf-8"),
        (
            &[&long(1), &long(0), b"abc"],
            "the last 3 of its 5 bytes are left over",
        ),
    ];
    for (parts, cause) in cases {
        assert_refused(pipeline.decode(parts).await, "invalid_avro", cause);
    }
}
