//! Connects OpenTelemetry's exporter to the collector, with this crate's runtime, client and TLS.

use std::error::Error;
use std::time::Duration;

use bytes::Bytes;
use http_body_util::{BodyExt, Limited};
use opentelemetry_http::{HttpClient, HttpError};
use opentelemetry_otlp::{Protocol, WithExportConfig, WithHttpConfig, WithTonicConfig};
use opentelemetry_sdk::Resource;
use opentelemetry_sdk::error::OTelSdkResult;
use opentelemetry_sdk::trace::{SpanData, SpanExporter};
use tokio::runtime::Handle;
use tonic::transport::{Certificate, ClientTlsConfig, Identity};

use super::settings::Settings;
use crate::telemetry::log::warn_throttled;
use crate::telemetry::setup::env::{InitError, Var};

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
        let exporter = match settings.is_grpc {
            true => grpc(settings, authorities, identity),
            false => http(settings, authorities, identity),
        };
        let exporter = exporter.map_err(|error| {
            let files = (settings.certificate.iter()).chain(settings.identity.iter().flatten());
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

type Built = Result<opentelemetry_otlp::SpanExporter, HttpError>;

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
    let mut client = reqwest::Client::builder().use_rustls_tls();
    if let Some(pem) = authorities {
        client = client.add_root_certificate(reqwest::Certificate::from_pem(pem.as_bytes())?);
    }
    if let Some(pems) = identity {
        client = client.identity(reqwest::Identity::from_pem(pems.join("\n").as_bytes())?);
    }
    let builder = opentelemetry_otlp::SpanExporter::builder().with_http();
    let builder = builder
        .with_protocol(Protocol::HttpBinary)
        .with_timeout(settings.timeout);
    Ok(builder.with_http_client(Client(client.build()?)).build()?)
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

/// The exporter's own client is another version of reqwest, with a second TLS library.
#[derive(Debug)]
struct Client(reqwest::Client);

#[async_trait::async_trait]
impl HttpClient for Client {
    async fn send_bytes(
        &self,
        request: http::Request<Bytes>,
    ) -> Result<http::Response<Bytes>, HttpError> {
        /// A collector's answer is a status and a line of text.
        const ANSWER_LEN: usize = 1 << 20;

        let response = self.0.execute(request.try_into()?).await;
        // The exporter reports any error of its client as a "network error".
        let response = response.map_err(reqwest::Error::without_url);
        let response = response.inspect_err(|error| {
            warn_throttled!(cause = root_cause(error), "cannot reach the collector");
        })?;
        let (head, body) = http::Response::from(response).into_parts();
        let body = Limited::new(body, ANSWER_LEN).collect().await?;
        Ok(http::Response::from_parts(head, body.to_bytes()))
    }
}

/// The outermost error says no more than that a request failed.
fn root_cause(error: &(dyn Error + 'static)) -> String {
    error.source().map_or_else(|| error.to_string(), root_cause)
}
