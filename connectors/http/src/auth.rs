//! The settings that say who is sending.

use bytes::Bytes;
use http::header::AUTHORIZATION;
use http::{HeaderMap, Request};
use udsink_core::BoxError;

use crate::builder::Http;
use crate::route::basic;
use crate::token::BearerToken;

impl Http {
    /// Sends `Authorization: Bearer` with this token. For one that expires, use
    /// [`bearer_token`](Self::bearer_token).
    pub fn bearer_auth(self, token: impl AsRef<str>) -> Self {
        let value = format!("Bearer {}", token.as_ref().trim());
        self.header(AUTHORIZATION.as_str(), value)
    }

    /// Sends `Authorization: Bearer` with a token that `fetch` gets, and keeps that token fresh.
    ///
    /// All requests share one token and one fetch. The token is fetched again before it
    /// [expires](BearerToken::expires_in), and after a 401, but at most once a second. If a fetch
    /// fails, its error is logged, and the old token is used for as long as it is valid.
    ///
    /// ```
    /// use udsink::sinks::{BearerToken, Http};
    ///
    /// // Kubernetes replaces this file before the token in it expires.
    /// let http = Http::new("https://api.example.com/events").bearer_token(async || {
    ///     Ok(BearerToken::new(tokio::fs::read_to_string("/var/run/secrets/api/token").await?))
    /// });
    /// ```
    ///
    /// This gets one by OAuth2's client credentials, with the crate `form_urlencoded`:
    ///
    /// ```
    /// use std::time::Duration;
    /// use udsink::sinks::{BearerToken, Http, Method};
    ///
    /// #[derive(serde::Deserialize)]
    /// struct Grant {
    ///     access_token: String,
    ///     expires_in: Option<u64>,
    /// }
    ///
    /// # #[tokio::main] async fn main() -> Result<(), udsink::BoxError> {
    /// # let server = udsink_testkit::Mock::start(async |_| r#"{"access_token": "t0"}"#);
    /// # let token_url = server.url("/token");
    /// # let api_url = server.url("/events");
    /// # let client_id = "shop:eu";
    /// # let client_secret = "a+b/c d";
    /// // OAuth2 has the id and the secret form-encoded before they go into the header.
    /// let encode = |text: &str| String::from_iter(form_urlencoded::byte_serialize(text.as_bytes()));
    /// let issuer = Http::new(token_url)
    ///     .basic_auth(encode(client_id), encode(client_secret))
    ///     .header("Content-Type", "application/x-www-form-urlencoded")
    ///     .client()?;
    ///
    /// let http = Http::new(api_url).bearer_token(async move || {
    ///     let form = "grant_type=client_credentials".into();
    ///     let grant: Grant = issuer.request(Method::POST, &[], Some(form)).await?.json()?;
    ///     let token = BearerToken::new(grant.access_token);
    ///     Ok(match grant.expires_in {
    ///         Some(seconds) => token.expires_in(Duration::from_secs(seconds)),
    ///         None => token,
    ///     })
    /// });
    /// # udsink::testing::send(&http.json_lines()?, ["{}"]).await;
    /// # let received = server.received();
    /// # // shop%3Aeu:a%2Bb%2Fc+d
    /// # assert_eq!(received[0].header("authorization"), Some("Basic c2hvcCUzQWV1OmElMkJiJTJGYytk"));
    /// # assert_eq!(received[1].header("authorization"), Some("Bearer t0"));
    /// # Ok(()) }
    /// ```
    pub fn bearer_token<F, Fut>(self, fetch: F) -> Self
    where
        F: FnOnce() -> Fut + Clone + Send + Sync + 'static,
        Fut: Future<Output = Result<BearerToken, BoxError>> + Send + 'static,
    {
        self.with(|settings| {
            settings.fetch_token = Some(Box::new(move || Box::pin(fetch.clone()())));
        })
    }

    /// Sends `Authorization: Basic` with this user and password.
    pub fn basic_auth(self, user: impl AsRef<[u8]>, password: impl AsRef<[u8]>) -> Self {
        let user = user.as_ref();
        let password = password.as_ref();
        let secret = if password.is_empty() { user } else { password };
        self.with(|settings| settings.secrets.add(&String::from_utf8_lossy(secret)))
            .header(AUTHORIZATION.as_str(), basic(user, password))
    }

    /// Makes headers for each request, such as a signature of the body.
    ///
    /// The closure sees the request as it will be sent, and runs within its time-out. An error
    /// fails the request, which is tried again. With [`lookup`](Self::lookup) it runs for every
    /// tenant, so choose the secret by the request's URL.
    ///
    /// ```
    /// use udsink::sinks::{HeaderMap, Http};
    ///
    /// # fn sign(_: &[u8]) -> String { String::new() }
    /// let http = Http::new("https://api.example.com/events").authorize(async |request| {
    ///     let mut headers = HeaderMap::new();
    ///     headers.insert("x-signature", sign(request.body()).parse()?);
    ///     Ok(headers)
    /// });
    /// ```
    pub fn authorize<F, Fut>(self, authorize: F) -> Self
    where
        F: FnOnce(Request<Bytes>) -> Fut + Clone + Send + Sync + 'static,
        Fut: Future<Output = Result<HeaderMap, BoxError>> + Send + 'static,
    {
        self.with(|settings| {
            settings.authorize = Some(Box::new(move |request| {
                Box::pin(authorize.clone()(request))
            }));
        })
    }

    /// Lets a [`lookup`](Self::lookup) send the sink's headers and token to every tenant's host.
    ///
    /// Each host could use them to pose as the sink at the others, so call this only if you trust
    /// them all. A URL that has a user and a password still sends those as its `Authorization`.
    pub fn share_credentials_with_tenants(self) -> Self {
        self.with(|settings| settings.shares_credentials = true)
    }
}
