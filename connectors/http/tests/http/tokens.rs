use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::time::Duration;

use udsink::ResponseType::Success;
use udsink::sinks::{BearerToken, Http, Method};
use udsink::testing::send;
use udsink::{BoxError, Poison, convert};
use udsink_testkit::Mock;

use crate::support::{accepting, post_once, singly, status};

/// Takes only the token `t` and the number that `valid` holds.
fn guarded(valid: &Arc<AtomicUsize>) -> Mock {
    let valid = valid.clone();
    Mock::start(async move |post| {
        let expected = format!("Bearer t{}", valid.load(SeqCst));
        status(if post.header("authorization") == Some(&expected) {
            200
        } else {
            401
        })
    })
}

async fn fetch_from(issuer: String) -> Result<BearerToken, BoxError> {
    let issuer = Http::new(issuer).client()?;
    let grant: serde_json::Value = issuer.request(Method::POST, &[], None).await?.json()?;
    let token = BearerToken::new(grant["access_token"].as_str().ok_or("no token")?);
    Ok(token.expires_in(Duration::from_secs(
        grant["expires_in"].as_u64().ok_or("no lifetime")?,
    )))
}

#[tokio::test]
async fn all_requests_share_one_fetch_at_the_start_and_one_after_a_401() {
    let valid = Arc::new(AtomicUsize::new(0));
    let server = guarded(&valid);
    let issuer = Mock::start(async |post| {
        format!(r#"{{"access_token":"t{}","expires_in":3600}}"#, post.index)
    });
    let url = issuer.url("/token");
    let http = Http::new(server.url("/")).bearer_token(move || fetch_from(url));
    let sink = http
        .each(convert::bytes)
        .unwrap()
        .concurrency(20)
        .no_retry();
    for revoked in 0..2 {
        valid.store(revoked, SeqCst);
        assert_eq!(send(&sink, ["{}"; 60]).await.types(), [Success; 60]);
        assert_eq!(issuer.received().len(), revoked + 1);
    }
}

#[tokio::test]
async fn a_file_that_rotates_is_read_again() {
    let valid = Arc::new(AtomicUsize::new(0));
    let server = guarded(&valid);
    let file = tempfile::NamedTempFile::new().unwrap();
    let path = file.path().to_owned();
    let read = async || Ok(BearerToken::new(tokio::fs::read_to_string(path).await?));
    let sink = singly(Http::new(server.url("/")).bearer_token(read));
    for (number, content) in ["t0\n", "\u{feff}t1\r\n"].into_iter().enumerate() {
        std::fs::write(&file, content).unwrap();
        valid.store(number, SeqCst);
        assert_eq!(send(&sink, ["{}"]).await.types(), [Success]);
    }
    assert_eq!(server.received().len(), 3);
}

#[tokio::test]
async fn the_same_token_is_not_tried_twice_and_stays_out_of_errors() {
    let token = async || Ok(BearerToken::new("s3cret-token"));
    for code in [401, 400] {
        let server = Mock::start(async move |post| (status(code), format!("{:?}", post.headers)));
        let outcome = post_once(Http::new(server.url("/")).bearer_token(token)).await;
        let text = format!("{outcome:?}");
        assert!(
            text.contains(&format!("answered {code}")) && !text.contains("s3cret"),
            "{text}"
        );
        assert_eq!(server.received().len(), 1);
    }
}

#[tokio::test]
async fn a_fetch_that_goes_wrong_fails_the_request_and_blames_no_message() {
    type Fetch = fn() -> Result<BearerToken, BoxError>;
    let cases: [(Fetch, _); 4] = [
        (
            || Err(Poison::new("invalid_client").into()),
            "invalid_client",
        ),
        (|| Ok(BearerToken::new("\n")), "it is empty"),
        (|| Ok(BearerToken::new("a\nb")), "line break"),
        (|| panic!("boom"), "boom"),
    ];
    let server = accepting();
    for (fetch, cause) in cases {
        let outcome =
            post_once(Http::new(server.url("/")).bearer_token(async move || fetch())).await;
        let error = outcome.error().unwrap();
        assert!(
            error.contains("cannot fetch the bearer token") && error.contains(cause),
            "{error}"
        );
    }
    assert!(server.received().is_empty());
}
