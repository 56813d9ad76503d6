use udsink::convert::{self, Convert};
use udsink::{Datum, Poison, Skip, testing};

fn datum(value: impl Into<Vec<u8>>) -> Datum {
    testing::request(value).into()
}

fn reason<T: std::fmt::Debug>(result: Result<T, Poison>) -> String {
    result.unwrap_err().to_string()
}

#[test]
fn values_convert() {
    assert_eq!(convert::bytes(&datum([0, 255])).unwrap(), [0, 255][..]);
    assert_eq!(convert::utf8(&datum("größer")).unwrap(), "größer");
    assert_eq!(
        convert::json::<(u8, String)>(&datum(r#"[1,"a"]"#)).unwrap(),
        (1, "a".into())
    );
    assert_eq!(
        convert::i64(&datum(" -9223372036854775808\r\n")).unwrap(),
        i64::MIN
    );
    assert_eq!(convert::f64(&datum("1.5e3\n")).unwrap(), 1500.0);
}

#[test]
fn a_value_that_does_not_convert_says_why() {
    assert!(reason(convert::utf8(&datum([255]))).contains("not UTF-8"));
    assert!(reason(convert::json::<u8>(&datum("256"))).contains("expected u8"));
    assert!(reason(convert::i64(&datum("9223372036854775808"))).contains("too large"));
    assert!(reason(convert::i64(&datum(""))).contains("not a 64-bit integer"));
    for infinite in ["NaN", "inf", "1e999"] {
        assert!(reason(convert::f64(&datum(infinite))).contains("not a finite number"));
    }
}

#[test]
fn each_refusal_has_a_kind_that_outlasts_chaining() {
    fn kind<T: std::fmt::Debug>(result: Result<T, Poison>) -> &'static str {
        Poison::kind_in(&result.unwrap_err()).unwrap()
    }
    assert_eq!(kind(convert::utf8(&datum([255]))), "invalid_utf8");
    assert_eq!(kind(convert::f64(&datum("NaN"))), "invalid_number");
    assert_eq!(kind(convert::json::<u8>(&datum("{"))), "unexpected_json");
    assert_eq!(kind(convert::json::<u8>(&datum("x"))), "invalid_json");
    let chained = convert::i64.and_then(u8::try_from);
    assert_eq!(kind(chained(&datum("x"))), "invalid_number");
}

#[test]
fn a_skip_outlasts_chaining() {
    let odd = convert::i64.and_then(|n| if n % 2 == 1 { Ok(n) } else { Err(Skip) });
    assert!(Skip::is_in(&odd(&datum("2")).unwrap_err()));
    assert!(!Skip::is_in(&odd(&datum("x")).unwrap_err()));
}

#[test]
fn json_keeps_every_bit_of_a_double() {
    let spread = (1..=2000).map(|n| f64::from(n).sqrt() * 10.0_f64.powi(n % 40 - 20));
    for double in spread.chain([449.491_064_788_738_13, f64::MAX, 5e-324]) {
        for json in [format!("{double}"), format!("{double:e}")] {
            let read = convert::json::<f64>(&datum(&*json)).unwrap();
            assert_eq!(read.to_bits(), double.to_bits(), "{json}");
        }
    }
}

#[test]
fn a_value_in_a_schema_registrys_format_is_named() {
    let error = convert::json::<u8>(&datum([0, 0, 0, 1, 2, 6])).unwrap_err();
    assert_eq!(Poison::kind_in(&error), Some("schema_registry"));
    assert!(error.to_string().contains("the schema id 258"), "{error}");
}

#[test]
fn converters_chain() {
    let double = convert::i64
        .and_then(|n| n.checked_mul(2).ok_or("overflow"))
        .map(|n| n + 1);
    assert_eq!(double(&datum("20")).unwrap(), 41);
    assert_eq!(reason(double(&datum(i64::MAX.to_string()))), "overflow");
    assert!(reason(double(&datum("x"))).contains("not a 64-bit integer"));
}
