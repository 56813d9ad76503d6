//! Which certificates are trusted.

use rustls::{ClientConfig, RootCertStore};
use udsink_core::connector::SetupError;

use crate::settings::mistake;

/// Trusts the system's store and Mozilla's roots, which also serve an image that has no store.
pub(crate) fn config() -> Result<ClientConfig, SetupError> {
    let mut roots = RootCertStore::empty();
    let system = rustls_native_certs::load_native_certs();
    for error in &system.errors {
        tracing::warn!(%error, "cannot read certificates: check SSL_CERT_FILE and SSL_CERT_DIR");
    }
    let (valid, invalid) = roots.add_parsable_certificates(system.certs);
    if valid == 0 && invalid > 0 {
        let cause = "no trusted certificate is valid; check SSL_CERT_FILE and SSL_CERT_DIR";
        return Err(mistake("set up TLS", cause.into()));
    }
    roots.extend(webpki_roots::TLS_SERVER_ROOTS.iter().cloned());

    #[allow(deprecated, reason = "ring lacks only post-quantum key exchange")]
    let provider = rustls::crypto::ring::default_provider();
    let builder = ClientConfig::builder_with_provider(provider.into())
        .with_safe_default_protocol_versions()
        .map_err(|error| mistake("set up TLS", error.to_string()))?;
    Ok(builder.with_root_certificates(roots).with_no_client_auth())
}
