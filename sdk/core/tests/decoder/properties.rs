use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::{Index, select};
use proptest::test_runner::{Config, RngSeed};
use prost::encoding::encode_varint;

use crate::oracle::agrees_with_prost;

type Encoded = BoxedStrategy<Vec<u8>>;

fn varints(numbers: &[u64]) -> Vec<u8> {
    let mut bytes = Vec::new();
    numbers
        .iter()
        .for_each(|&number| encode_varint(number, &mut bytes));
    bytes
}

fn field(number: u64, body: Encoded) -> Encoded {
    let encode =
        move |body: Vec<u8>| [varints(&[number << 3 | 2, body.len() as u64]), body].concat();
    body.prop_map(encode).boxed()
}

fn number(field: u64) -> Encoded {
    let values = prop_oneof![
        any::<u64>(),
        0..2_000_000_000u64,
        Just(u64::MAX),
        Just(999_000_000)
    ];
    values
        .prop_map(move |value| varints(&[field << 3, value]))
        .boxed()
}

/// Few, so that map keys collide.
fn word(words: &'static [&'static str]) -> Encoded {
    select(words).prop_map(Vec::from).boxed()
}

fn bytes() -> Encoded {
    vec(any::<u8>(), 0..200).boxed()
}

/// Any of `fields` and of unknown ones, in any order and any number of times.
fn message(most: usize, fields: impl IntoIterator<Item = Encoded>) -> Encoded {
    let fixed = |key, len| Just([varints(&[key]), vec![7; len]].concat());
    let unknown = prop_oneof![
        number(9),
        field(536_870_911, bytes()),
        fixed(10 << 3 | 1, 8),
        fixed(11 << 3 | 5, 4)
    ];
    let known = prop::strategy::Union::new(fields);
    vec(prop_oneof![6 => known, 1 => unknown], 0..=most)
        .prop_map(|fields| fields.concat())
        .boxed()
}

fn request() -> Encoded {
    let text = || word(&["", "a", "b", "größer"]);
    let entry = |key, value| message(4, [field(1, key), field(2, value)]);
    let time = || message(3, [number(1), number(2)]);
    let value = prop_oneof![4 => word(&["0", "12"]), 1 => bytes()].boxed();
    let group = message(
        3,
        [field(
            1,
            entry(word(&["retry_count", "traceparent"]), value),
        )],
    );
    let groups = entry(word(&["sink", "tracing"]), group);
    let metadata = message(
        4,
        [field(1, text()), field(2, groups.clone()), field(3, groups)],
    );
    let fields = [
        text(),
        bytes(),
        time(),
        time(),
        text(),
        entry(text(), text()),
        metadata,
    ];
    message(
        14,
        (1..).zip(fields).map(|(number, body)| field(number, body)),
    )
}

proptest! {
    #![proptest_config(Config { cases: 500, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() })]

    #[test]
    fn fields_may_come_in_any_order_repeated_or_unknown(bytes in request()) {
        prop_assert!(agrees_with_prost(&bytes));
    }

    #[test]
    fn damage_gives_the_same_values_or_a_clean_error(bytes in request(), places in vec(any::<(Index, u8)>(), 8)) {
        for (place, byte) in places.into_iter().filter(|_| !bytes.is_empty()) {
            let place = place.index(bytes.len());
            agrees_with_prost(&bytes[..place]);
            for byte in [byte, 0xff] {
                agrees_with_prost(&[&bytes[..place], &[byte], &bytes[place + 1..]].concat());
            }
        }
    }
}

#[test]
fn every_string_is_checked_for_utf8() {
    let nest = |path: &[u8], text: u8| {
        path.iter().rev().fold(vec![text], |body, number| {
            [vec![number << 3 | 2, body.len() as u8], body].concat()
        })
    };
    let paths: [&[u8]; 9] = [
        &[1],
        &[5],
        &[6, 1],
        &[6, 2],
        &[7, 1],
        &[7, 2, 1],
        &[7, 3, 1],
        &[7, 2, 2, 1, 1],
        &[7, 3, 2, 1, 1],
    ];
    for path in paths {
        assert!(agrees_with_prost(&nest(path, b'a')), "{path:?}");
        assert!(!agrees_with_prost(&nest(path, 0xff)), "{path:?}");
    }
}
