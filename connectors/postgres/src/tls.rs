//! Which certificates the sink accepts from the server.

use std::{path::Path, sync::Arc};

use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::client::{verify_server_cert_signed_by_trust_anchor, verify_server_name};
use rustls::crypto::{self, WebPkiSupportedAlgorithms};
use rustls::pki_types::{CertificateDer, ServerName, UnixTime};
use rustls::server::ParsedCertificate;
use rustls::{CertificateError, ClientConfig, DigitallySignedStruct, Error};
use rustls::{RootCertStore, SignatureScheme};
use tokio_postgres::config::SslMode;
use tokio_postgres_rustls::MakeRustlsConnect;
use udsink_core::BoxError;

/// `require` checks the certificate and its name. `prefer` would settle for plain text, so like
/// libpq it encrypts without a check.
pub(crate) fn connector(
    mode: SslMode,
    root_file: Option<&Path>,
) -> Result<MakeRustlsConnect, BoxError> {
    #[allow(deprecated, reason = "ring lacks only post-quantum key exchange")]
    let provider = crypto::ring::default_provider();
    let trust = (mode == SslMode::Require).then(|| Trust::load(root_file));
    let verifier = Verifier {
        trust: trust.transpose()?,
        algorithms: provider.signature_verification_algorithms,
    };
    let mut config = ClientConfig::builder_with_provider(provider.into())
        .with_safe_default_protocol_versions()?
        .dangerous()
        .with_custom_certificate_verifier(Arc::new(verifier))
        .with_no_client_auth();
    // `sslnegotiation=direct` needs it.
    config.alpn_protocols = vec![b"postgresql".to_vec()];
    Ok(MakeRustlsConnect::new(config))
}

#[derive(Debug)]
struct Trust {
    certificates: Vec<CertificateDer<'static>>,
    roots: RootCertStore,
}

impl Trust {
    /// With no file, takes the system's certificates, or those in `SSL_CERT_FILE` and `SSL_CERT_DIR`.
    fn load(root_file: Option<&Path>) -> Result<Self, BoxError> {
        let found = match root_file {
            Some(file) => rustls_native_certs::load_certs_from_paths(Some(file), None),
            None => rustls_native_certs::load_native_certs(),
        };
        for error in &found.errors {
            tracing::warn!(%error, "some trusted certificates cannot be read");
        }
        let mut roots = RootCertStore::empty();
        roots.add_parsable_certificates(found.certs.iter().cloned());
        if roots.is_empty() {
            let remedy = "set PGSSLROOTCERT to a PEM file with the database's CA";
            return Err(format!("there is no trusted certificate: {remedy}").into());
        }
        Ok(Self {
            certificates: found.certs,
            roots,
        })
    }
}

#[derive(Debug)]
struct Verifier {
    trust: Option<Trust>,
    algorithms: WebPkiSupportedAlgorithms,
}

impl ServerCertVerifier for Verifier {
    fn verify_server_cert(
        &self,
        certificate: &CertificateDer<'_>,
        chain: &[CertificateDer<'_>],
        name: &ServerName<'_>,
        _ocsp: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, Error> {
        if let Some(trust) = &self.trust {
            let parsed = ParsedCertificate::try_from(certificate)?;
            let (roots, all) = (&trust.roots, self.algorithms.all);
            match verify_server_cert_signed_by_trust_anchor(&parsed, roots, chain, now, all) {
                // `openssl req -x509` marks a self-signed certificate as a CA, which rustls does
                // not accept from a server. It finds that only after it has checked the dates.
                Err(Error::InvalidCertificate(CertificateError::Other(_)))
                    if trust.certificates.contains(certificate) => {}
                verified => verified?,
            }
            verify_server_name(&parsed, name)?;
        }
        Ok(ServerCertVerified::assertion())
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        crypto::verify_tls12_signature(message, certificate, signature, &self.algorithms)
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        crypto::verify_tls13_signature(message, certificate, signature, &self.algorithms)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.algorithms.supported_schemes()
    }
}
