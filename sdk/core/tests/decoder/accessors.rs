use chrono::DateTime;
use udsink::testing::{Request, request};
use udsink::{Datum, SinkRequest};

fn sample() -> Request {
    request("v")
        .id("i")
        .keys(["a", "b"])
        .event_time(DateTime::from_timestamp(1, 2).unwrap())
}

#[test]
fn a_fingerprint_never_changes() {
    // SHA-256 of the seconds, the nanoseconds, and the id, value and keys behind their lengths.
    assert_eq!(
        Datum::from(sample()).fingerprint().to_string(),
        "76984c92779a94a143af74e525cb7082f214e17143f37973859d1cc2b89df80d"
    );
}

#[test]
fn a_fingerprint_survives_a_retry_and_tells_other_messages_apart() {
    let of = |request: Request| Datum::from(request).fingerprint();
    assert_eq!(of(sample().retry_count(3).header("h", "v")), of(sample()));
    let mut revalued = SinkRequest::from(sample());
    revalued.value.push(0);
    assert_ne!(revalued.fingerprint(), of(sample()));
    for other in [
        sample().id("j"),
        sample().keys(["ab"]),
        sample().keys(["ab", ""]),
        sample().event_time(DateTime::UNIX_EPOCH),
    ] {
        assert_ne!(of(other), of(sample()));
    }
}

#[test]
fn the_udfs_trace_parent_is_preferred() {
    let parent = |request: Request| Datum::from(request).trace_parent().map(str::to_owned);
    let traced = sample().system_metadata("tracing", "traceparent", "outer");
    assert_eq!(parent(sample()), None);
    assert_eq!(parent(traced.clone()).unwrap(), "outer");
    assert_eq!(
        parent(traced.system_metadata("tracing_udf", "traceparent", "inner")).unwrap(),
        "inner"
    );
}

#[test]
fn an_unknown_watermark_is_none() {
    for (millis, is_known) in [(-1, false), (0, true), (-2, true)] {
        let time = DateTime::from_timestamp_millis(millis).unwrap();
        assert_eq!(
            Datum::from(sample().watermark(time)).watermark(),
            is_known.then_some(time)
        );
        assert_eq!(SinkRequest::from(sample().watermark(time)).watermark, time);
    }
}

#[test]
fn the_sampled_flag_and_the_state_are_those_of_the_parent_in_use() {
    let parent = |flags| format!("00-{}-{}-{flags}", "a".repeat(32), "b".repeat(16));
    let outer = sample()
        .system_metadata("tracing", "traceparent", parent("01"))
        .system_metadata("tracing", "tracestate", "vendor=1");
    let inner = |flags| {
        let request = outer.clone();
        request.system_metadata("tracing_udf", "traceparent", parent(flags))
    };
    for (request, expected) in [
        (sample(), (false, None)),
        (outer.clone(), (true, Some("vendor=1"))),
        (inner("00"), (false, None)),
        (inner("02"), (false, None)),
        (inner("03"), (true, None)),
        (inner("zz"), (false, None)),
    ] {
        let (datum, owned) = (Datum::from(request.clone()), SinkRequest::from(request));
        assert_eq!((datum.is_sampled(), datum.trace_state()), expected);
        assert_eq!((owned.is_sampled(), owned.trace_state()), expected);
    }
}

#[test]
fn a_reason_survives_conversion_and_leaves_the_fingerprint_alone() {
    let owned = SinkRequest::from(sample().fallback_reason("bad"));
    assert_eq!(owned.fallback_reason(), Some("bad"));
    assert_eq!(owned.fingerprint(), Datum::from(sample()).fingerprint());
    assert_eq!(Datum::from(owned).fallback_reason(), Some("bad"));
    assert_eq!(Datum::from(sample()).fallback_reason(), None);
}

#[test]
fn an_identity_never_changes() {
    // SHA-256 of the fingerprint, the number of headers, and then the sorted headers and metadata.
    let request = sample().header("b", "2").header("a", "1");
    let request = request.user_metadata("g", "k", "v");
    let expected = "d451234a986aaae31f977738711170b5d4f45e52e0c1a0c4aaecf66aece60323";
    let owned = SinkRequest::from(request.clone());
    assert_eq!(owned.identity().to_string(), expected);
    assert_eq!(Datum::from(request).identity().to_string(), expected);
}

#[test]
fn an_identity_ignores_order_and_what_the_engine_adds() {
    // Each request has hash maps of its own, and so encodes its entries in another order.
    let request = || {
        (0..20).map(|n| n.to_string()).fold(sample(), |request, n| {
            request.header(&n, "v").user_metadata(&n, "k", "v")
        })
    };
    let again = request().retry_count(3).fallback_reason("bad");
    let again = again.watermark(DateTime::UNIX_EPOCH);
    assert_eq!(
        Datum::from(again).identity(),
        Datum::from(request()).identity()
    );
}

#[test]
fn an_identity_tells_headers_and_user_metadata_apart() {
    let three_headers = sample().header("a", "b").header("c", "d").header("e", "f");
    let requests = [
        sample(),
        sample().id("j"),
        sample().header("a", ""),
        sample().header("a", "bc"),
        sample().header("ab", "c"),
        sample().user_metadata("a", "b", "c"),
        sample().user_metadata("a", "b", "d"),
        sample().user_metadata("x", "b", "c"),
        three_headers,
        sample()
            .user_metadata("a", "b", "c")
            .user_metadata("d", "e", "f"),
    ];
    let count = requests.len();
    let identities = requests.map(|request| Datum::from(request).identity());
    assert_eq!(std::collections::HashSet::from(identities).len(), count);
}
