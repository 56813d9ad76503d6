//! Connects OpenTelemetry's exporter to the collector, with this crate's runtime and TLS.

use std::error::Error;
use std::time::Duration;

use opentelemetry_otlp::{Protocol, WithExportConfig, WithHttpConfig, WithTonicConfig};
use opentelemetry_sdk::Resource;
use opentelemetry_sdk::error::OTelSdkResult;
use opentelemetry_sdk::trace::{SpanData, SpanExporter};
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use rustls::{ClientConfig, RootCertStore};
use tokio::runtime::Handle;
use tonic::transport::{Certificate, ClientTlsConfig, Identity};
use tower::BoxError;
use tower::util::MapErrLayer;
use udsink_core::warn_throttled;

use super::settings::Settings;
use crate::env::{InitError, Var};

/// Runs the exporter on a runtime, which the thread that batches spans does not have.
#[derive(Debug)]
pub(super) struct Transport {
    exporter: opentelemetry_otlp::SpanExporter,
    runtime: Handle,
    timeout: Duration,
}

impl Transport {
    pub(super) fn new(settings: &Settings, runtime: Handle) -> Result<Self, InitError> {
        let _entered = runtime.enter();
        let authorities = settings.certificate.as_ref().map(pem).transpose()?;
        let identity = match &settings.identity {
            Some([certificate, key]) => Some([pem(certificate)?, pem(key)?]),
            None => None,
        };
        let exporter = if settings.is_grpc {
            grpc(settings, authorities, identity)
        } else {
            http(settings, authorities, identity)
        };
        let exporter = exporter.map_err(|error| {
            let identity = settings.identity.iter().flatten();
            let files = settings.certificate.iter().chain(identity);
            let names: Vec<_> = files.map(|var| format!("; check {}", var.name)).collect();
            InitError::new(format!("{error}{}", names.concat()))
        })?;
        Ok(Self {
            exporter,
            runtime: runtime.clone(),
            timeout: settings.timeout,
        })
    }
}

impl SpanExporter for Transport {
    async fn export(&self, batch: Vec<SpanData>) -> OTelSdkResult {
        let spans = batch.len();
        let export =
            async { tokio::time::timeout(self.timeout, self.exporter.export(batch)).await };
        let cause = match self.runtime.block_on(export) {
            Ok(Ok(())) => return Ok(()),
            Ok(Err(error)) => error.to_string(),
            Err(_) => format!("no answer in {:?}", self.timeout),
        };
        // The caller would log each failure, without a limit.
        warn_throttled!(
            spans,
            cause,
            "spans were lost: check the collector, OTEL_EXPORTER_OTLP_ENDPOINT and \
             OTEL_EXPORTER_OTLP_PROTOCOL"
        );
        Ok(())
    }

    fn set_resource(&mut self, resource: &Resource) {
        self.exporter.set_resource(resource);
    }
}

type Built = Result<opentelemetry_otlp::SpanExporter, BoxError>;

fn grpc(settings: &Settings, authorities: Option<String>, identity: Option<[String; 2]>) -> Built {
    let builder = opentelemetry_otlp::SpanExporter::builder().with_tonic();
    let builder = builder.with_timeout(settings.timeout);
    if !settings.is_tls {
        return Ok(builder.build()?);
    }
    let mut tls = ClientTlsConfig::new()
        .with_webpki_roots()
        .ca_certificates(authorities.map(Certificate::from_pem));
    if let Some([certificate, key]) = identity {
        tls = tls.identity(Identity::from_pem(certificate, key));
    }
    Ok(builder.with_tls_config(tls).build()?)
}

fn http(settings: &Settings, authorities: Option<String>, identity: Option<[String; 2]>) -> Built {
    // The exporter reports any error of its client as a "network error".
    let warn = MapErrLayer::new(|error: BoxError| {
        warn_throttled!(cause = root_cause(&*error), "cannot reach the collector");
        error
    });
    let client = reqwest::Client::builder()
        .tls_backend_preconfigured(tls(authorities, identity)?)
        .connector_layer(warn)
        .build()?;
    let builder = opentelemetry_otlp::SpanExporter::builder()
        .with_http()
        .with_protocol(Protocol::HttpBinary)
        .with_timeout(settings.timeout)
        .with_http_client(client);
    Ok(builder.build()?)
}

/// The same TLS as for gRPC. reqwest's own needs another library, and the system's certificates.
fn tls(
    authorities: Option<String>,
    identity: Option<[String; 2]>,
) -> Result<ClientConfig, BoxError> {
    let mut roots = RootCertStore::from_iter(webpki_roots::TLS_SERVER_ROOTS.to_vec());
    for certificate in CertificateDer::pem_slice_iter(authorities.unwrap_or_default().as_bytes()) {
        roots.add(certificate?)?;
    }
    #[allow(deprecated, reason = "ring lacks only post-quantum key exchange")]
    let provider = rustls::crypto::ring::default_provider();
    let config = ClientConfig::builder_with_provider(provider.into())
        .with_safe_default_protocol_versions()?
        .with_root_certificates(roots);
    let Some([chain, key]) = identity else {
        return Ok(config.with_no_client_auth());
    };
    let chain = CertificateDer::pem_slice_iter(chain.as_bytes()).collect::<Result<_, _>>()?;
    let key = PrivateKeyDer::from_pem_slice(key.as_bytes())?;
    Ok(config.with_client_auth_cert(chain, key)?)
}

fn pem(var: &Var) -> Result<String, InitError> {
    // The value is left out: a key itself may stand where its path should.
    let text = std::fs::read_to_string(&var.value)
        .map_err(|error| var.error(format_args!("expected the path of a PEM file: {error}")))?;
    // TLS would take any other file for an empty list.
    match text.find("-----BEGIN ") {
        Some(start) => Ok(text[start..].to_owned()),
        None => Err(var.error("the file is not in the PEM format")),
    }
}

/// The outermost error says no more than that a connection failed.
fn root_cause(error: &(dyn Error + 'static)) -> String {
    error.source().map_or_else(|| error.to_string(), root_cause)
}
