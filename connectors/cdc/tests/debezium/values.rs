use serde_json::{Value as Json, json};
use udsink::cdc::ColumnType::{self, Bits, Bytes, Date, Interval, Number, Other, Time, Timestamp};
use udsink::cdc::Value;

use crate::{decode, kind};

const PLACEHOLDER: &str = "__debezium_unavailable_value";

/// A value as JSON, `unchanged`, or the kind of its poison. A null `schema` is none.
fn read_in(op: &str, mut schema: Json, value: Json, column: ColumnType) -> String {
    let mut event = json!({"op": op, "source": {"table": "t", "lsn": 1}, "after": {"v": value}});
    if !schema.is_null() {
        schema["field"] = "v".into();
        let row = json!({"type": "struct", "field": "after", "fields": [schema]});
        event = json!({"schema": {"fields": [row]}, "payload": event});
    }
    match decode(event).unwrap().field("v").unwrap().value(column) {
        Ok(Value::Unchanged) => "unchanged".into(),
        Ok(value) => serde_json::to_string(&value).unwrap().replace('"', ""),
        Err(poison) => kind(&poison).into(),
    }
}

fn read(schema: Json, value: impl Into<Json>, column: ColumnType) -> String {
    read_in("u", schema, value.into(), column)
}

fn bare(value: impl Into<Json>, column: ColumnType) -> String {
    read(Json::Null, value, column)
}

fn named(name: &str) -> Json {
    json!({"name": format!("io.debezium.{name}")})
}

fn decimal(scale: i32) -> Json {
    let parameters = json!({"scale": scale.to_string()});
    json!({"name": "org.apache.kafka.connect.data.Decimal", "parameters": parameters})
}

#[test]
fn a_decimal_keeps_every_digit() {
    for (scale, base64, expected) in [
        (2, "BOI=", "12.50"),
        (2, "/w==", "-0.01"),
        (3, "AA==", "0.000"),
        (0, "AIA=", "128"),
        (-2, "BQ==", "500"),
        (-2, "AA==", "0"),
        // 2 to the power of 128.
        (
            9,
            "AQAAAAAAAAAAAAAAAAAAAAA=",
            "340282366920938463463374607431.768211456",
        ),
        (i32::MAX, "AQ==", "invalid_value"),
        (2, "", "invalid_value"),
    ] {
        assert_eq!(read(decimal(scale), base64, Other), expected);
        let own_scale = json!({"scale": scale, "value": base64});
        let schema = named("data.VariableScaleDecimal");
        assert_eq!(read(schema, own_scale.clone(), Other), expected);
        assert_eq!(bare(own_scale, Number), expected);
    }
    let array = json!({"type": "array", "items": decimal(2)});
    assert_eq!(read(array, json!(["BOI=", null]), Other), "[12.50,null]");
}

#[test]
fn a_number_in_a_string_is_read_only_if_it_cannot_be_base64() {
    assert_eq!(bare("BOI=", Number), "ambiguous_value");
    assert_eq!(bare("1234", Number), "ambiguous_value");
    assert_eq!(bare("12.50", Number), "12.50");
    assert_eq!(bare("Infinity", Number), "Infinity");
    assert_eq!(bare("twelve", Number), "invalid_value");
    let string = || json!({"type": "string"});
    assert_eq!(read(string(), "1234", Number), "1234");
    assert_eq!(read(string(), "NAN", Number), "NaN");
    assert_eq!(read(string(), "NAN", Other), "NAN");
}

#[test]
fn dates_and_times_are_read_in_their_units() {
    for (name, count, expected) in [
        ("Date", -719_528, "0000-01-01"),
        ("Date", -2_147_472_692, "infinity"),
        ("Date", i64::MAX, "invalid_value"),
        ("Time", 1, "00:00:00.001"),
        ("MicroTime", 86_400_000_000, "24:00:00"),
        ("MicroTime", -1, "invalid_value"),
        ("NanoTime", 1000, "00:00:00.000001"),
        ("Timestamp", -1, "1969-12-31T23:59:59.999"),
        ("Timestamp", 9_223_372_036_825_200, "infinity"),
        ("MicroTimestamp", 1, "1970-01-01T00:00:00.000001"),
        ("MicroTimestamp", -9_223_372_036_832_400_000, "-infinity"),
        ("NanoTimestamp", i64::MAX, "infinity"),
    ] {
        assert_eq!(read(named(&format!("time.{name}")), count, Other), expected);
    }
    let duration = |count: i64| read(named("time.MicroDuration"), count, Interval);
    assert_eq!(duration(-86_490_500_000), "P-1DT-90.500000S");
    assert_eq!(duration(2_629_800_000_000), "ambiguous_value");
}

#[test]
fn with_no_schema_the_column_gives_the_unit_unless_the_value_suggests_another() {
    let timestamp = |digits| Timestamp { precision: digits };
    let milliseconds = 1_767_225_600_000_i64;
    let microseconds = milliseconds * 1000;
    assert_eq!(bare(7363, Date), "1990-02-28");
    assert_eq!(bare(7363, Other), "7363");
    assert_eq!(bare(1000, Time { precision: Some(3) }), "00:00:01");
    assert_eq!(
        bare(milliseconds, timestamp(Some(0))),
        "2026-01-01T00:00:00"
    );
    assert_eq!(
        bare(microseconds, timestamp(Some(6))),
        "2026-01-01T00:00:00"
    );
    assert_eq!(bare(milliseconds, timestamp(Some(6))), "ambiguous_value");
    assert_eq!(bare(microseconds, timestamp(Some(3))), "ambiguous_value");
    assert_eq!(bare(microseconds, timestamp(None)), "ambiguous_value");
}

#[test]
fn binary_data_is_read_only_from_base64() {
    assert_eq!(bare("AP8Q", Bytes), "AP8Q");
    assert_eq!(bare("00ff10", Bytes), "ambiguous_value");
    assert_eq!(bare("00ff1020", Bytes), "ambiguous_value");
    let bits = json!({"name": "io.debezium.data.Bits", "parameters": {"length": "10"}});
    assert_eq!(read(bits, "AQI=", Bits { length: None }), "1000000001");
    assert_eq!(bare("Aw==", Bits { length: Some(10) }), "0000000011");
    assert_eq!(bare("Aw==", Bits { length: None }), "ambiguous_value");

    let event = r#"{"op":"c","source":{"table":"t","lsn":1},"after":{"v":"\u00300ff1020"}}"#;
    let change = decode(event).unwrap();
    let escaped = change.field("v").unwrap().value(Bytes).unwrap();
    assert_eq!(
        escaped,
        Value::Bytes(vec![0xd3, 0x47, 0xdf, 0xd7, 0x4d, 0xb4])
    );
}

#[test]
fn an_ambiguous_value_names_the_setting() {
    let event = json!({"op": "c", "source": {"table": "t", "lsn": 1}, "after": {"total": "BOI="}});
    let change = decode(event).unwrap();
    let reason = change.field("total").unwrap().value(Number).unwrap_err();
    let reason = reason.to_string();
    assert!(reason.contains("`total`") && reason.contains("schemas.enable=true"));
}

#[test]
fn every_form_of_the_placeholder_is_known() {
    let base64 = "X19kZWJleml1bV91bmF2YWlsYWJsZV92YWx1ZQ==";
    let hstore = json!({PLACEHOLDER: PLACEHOLDER});
    let day = |byte| bare(byte, Date);
    for form in [
        json!(PLACEHOLDER),
        json!([PLACEHOLDER]),
        json!(base64),
        json!([base64]),
        json!(PLACEHOLDER.as_bytes()),
        Json::from_iter(PLACEHOLDER.bytes().map(day)),
        json!(["b68a35a7-17ad-35b3-af2a-ae46edb4545a"]),
        json!(hstore.to_string()),
        hstore,
    ] {
        assert_eq!(bare(form.clone(), Other), "unchanged", "{form}");
        assert_ne!(read_in("r", Json::Null, form, Other), "unchanged");
    }
    let mention = format!("see {PLACEHOLDER}");
    assert_eq!(bare(&*mention, Other), mention);
    assert_eq!(read(json!({"type": "string"}), base64, Other), base64);
}
