//! Converters that are chosen by name.

use udsink::convert::{self, Convert, Converters};
use udsink::{Datum, Skip, testing};
use udsink_testkit::scratch::{in_child, pass_in_child};

fn datum(value: impl Into<Vec<u8>>) -> Datum {
    testing::request(value).into()
}

#[test]
fn a_wrong_name_lists_the_converters_of_the_right_type() {
    let named = |name| {
        Converters::new()
            .with("negated", convert::i64.map(|n| -n))
            .named::<i64>(name)
    };
    assert_eq!(named("negated").unwrap()(&datum("4")).unwrap(), -4);
    assert_eq!(
        named("int").err().unwrap().to_string(),
        r#"there is no converter "int"; choose one of: i64, negated"#
    );
    assert_eq!(
        named("utf8").err().unwrap().to_string(),
        r#"the converter "utf8" gives a type that this sink does not take; choose one of: i64, negated"#
    );
}

#[test]
fn a_named_converter_can_skip() {
    let skips = convert::i64.and_then(|_| Err::<i64, _>(Skip));
    let named = Converters::new()
        .with("skips", skips)
        .named::<i64>("skips")
        .unwrap();
    assert!(Skip::is_in(&named(&datum("2")).unwrap_err()));
    assert!(!Skip::is_in(&named(&datum("x")).unwrap_err()));
}

#[test]
fn a_named_converter_keeps_the_kind_in_its_error() {
    let chained = convert::i64.and_then(u8::try_from);
    let named = Converters::new().with("byte", chained).named::<u8>("byte");
    let error = named.unwrap()(&datum("x")).unwrap_err();
    assert_eq!(udsink::Poison::kind_in(&error), Some("invalid_number"));
}

#[test]
fn an_operator_chooses_the_converter_by_name() {
    if in_child().is_none() {
        return pass_in_child("export EMPTY= CHOSEN=shout WRONG=xml", ".".as_ref());
    }
    let configured = |variable| {
        Converters::new()
            .with("shout", convert::utf8.map(|text| text.to_uppercase()))
            .configured::<String>(variable, "utf8")
    };
    assert_eq!(configured("EMPTY").unwrap()(&datum("tea")).unwrap(), "tea");
    assert_eq!(configured("CHOSEN").unwrap()(&datum("tea")).unwrap(), "TEA");
    let error = configured("WRONG").err().unwrap().to_string();
    assert!(
        error.starts_with(r#"WRONG: there is no converter "xml"; choose"#),
        "{error}"
    );
}

#[cfg(feature = "csv")]
#[test]
fn csv_is_built_in() {
    let csv = Converters::new().named::<String>("csv").unwrap();
    assert_eq!(csv(&datum(r#"{"id":1}"#)).unwrap(), "id\n1\n");
}
