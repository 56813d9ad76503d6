use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};
use udsink::testing::{request, send};
use udsink::{Outcome, Router, Unmatched, convert};

async fn matches(glob: &str, paths: &[String]) -> Option<Vec<bool>> {
    let sink = udsink::batch(convert::bytes, async |_| Ok(()));
    let router = Router::new(Unmatched::Fallback).route(glob, sink).ok()?;
    let outcomes = send(
        &router,
        paths.iter().map(|path| request("").keys(path.split('/'))),
    )
    .await;
    Some(
        outcomes
            .iter()
            .map(|outcome| *outcome == Outcome::success())
            .collect(),
    )
}

/// Backtracking would take days here.
#[tokio::test]
async fn many_wildcards_on_a_long_path_are_no_trouble() {
    let paths = ["a".repeat(20_000), "a/".repeat(10_000)];
    for glob in ["*a*a*a*a*b/c", "**/a/**/a/**/a/**/a*/**/b"] {
        assert_eq!(matches(glob, &paths).await, Some(vec![false; 2]));
    }
}

#[tokio::test]
async fn a_glob_that_cannot_mean_what_it_says_is_refused() {
    for glob in ["a**", "**b", "***", "[a", "[]", "[!]", "[b-a]", "[a/b]"] {
        assert_eq!(matches(glob, &[]).await, None, "{glob}");
    }
}

/// `**`, or one key's pattern.
const KEY: &str = r"\*\*|(\*?([abé.\\?]|\[(ab|!a|\+-a|\*)\])){0,3}\*?";

proptest! {
    #![proptest_config(Config { cases: 1500, rng_seed: RngSeed::Fixed(6), failure_persistence: None, ..Config::default() })]

    #[test]
    fn globs_mean_what_they_do_to_the_glob_crate(
        keys in prop::collection::vec(KEY, 1..4),
        paths in prop::collection::vec("[aaabb///é.*\n]{0,6}", 30),
    ) {
        let glob = keys.join("/");
        // With a last key added to both, `a/**` matches `a` there too.
        let pattern = glob::Pattern::new(&format!("{glob}/end"))?;
        let options = glob::MatchOptions { require_literal_separator: true, ..glob::MatchOptions::new() };
        let expected = paths.iter().map(|path| pattern.matches_with(&format!("{path}/end"), options));
        let runtime = tokio::runtime::Builder::new_current_thread().enable_time().build()?;
        prop_assert_eq!(runtime.block_on(matches(&glob, &paths)), Some(expected.collect()), "{}", glob);
    }
}
