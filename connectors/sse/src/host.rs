//! Refuses a request for a foreign host name on a loopback address.
//!
//! Any web page can point a name of its own at 127.0.0.1, and the browser then lets it read the
//! stream. That is DNS rebinding, and only the request's `Host` gives it away.

use std::net::IpAddr;
use std::sync::Arc;

use axum::extract::{Request, State};
use http::uri::Authority;
use http::{HeaderValue, StatusCode, header};

use super::shared::Shared;

const REFUSAL: &str =
    "this Host is not allowed: use localhost, or have the sink call `allow_host`\n";

pub(super) fn is_loopback(address: IpAddr) -> bool {
    address.to_canonical().is_loopback()
}

/// Passes a request with no `Host`, which no browser sends.
pub(super) async fn check(
    State(shared): State<Arc<Shared>>,
    request: Request,
) -> Result<Request, (StatusCode, &'static str)> {
    let is_allowed = |host: &HeaderValue| {
        Authority::try_from(host.as_bytes())
            .is_ok_and(|authority| is_allowed(authority.host(), &shared.settings.hosts))
    };
    let mut hosts = request.headers().get_all(header::HOST).iter();
    if !hosts.all(is_allowed) {
        return Err((StatusCode::FORBIDDEN, REFUSAL));
    }
    Ok(request)
}

fn is_allowed(host: &str, allowed: &[String]) -> bool {
    let mut names = allowed.iter().map(String::as_str).chain(["localhost"]);
    names.any(|name| name.eq_ignore_ascii_case(host.trim_end_matches('.')))
        || host.trim_matches(['[', ']']).parse().is_ok_and(is_loopback)
}
