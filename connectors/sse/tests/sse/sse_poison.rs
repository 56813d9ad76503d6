//! The messages that make no event.

use udsink::ResponseType::{FallBack, Success};
use udsink::sinks::Sse;
use udsink::{OnPoison, Skip, convert, testing};

use crate::browser::{Browser, listen, message};

#[tokio::test]
async fn poison_follows_the_policy_and_a_skipped_message_is_acknowledged() {
    for (policy, diverted) in [(OnPoison::Fallback, FallBack), (OnPoison::Drop, Success)] {
        let encoder = convert::from_fn(|datum| {
            if datum.value().is_empty() {
                return Err(Skip.into());
            }
            Ok(convert::i64(datum)?.to_string())
        });
        let sink = listen(Sse::builder(encoder).on_poison(policy)).await;
        let mut browser = Browser::subscribe(&sink, "").await;
        let outcomes = testing::send(&sink, ["seven", "", "7"]).await;
        assert_eq!(outcomes.types(), [diverted, Success, Success]);
        assert_eq!(browser.next().await, message("7"));
    }
}
