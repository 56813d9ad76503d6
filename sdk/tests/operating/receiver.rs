//! An OTLP receiver that keeps what it gets, over gRPC and HTTP on one port.

use std::convert::Infallible;
use std::sync::{Arc, Mutex};

use futures_util::StreamExt;
use http_body_util::BodyExt;
use opentelemetry_proto::tonic::collector::trace::v1::trace_service_server::{
    TraceService, TraceServiceServer,
};
use opentelemetry_proto::tonic::collector::trace::v1::{
    ExportTraceServiceRequest as Export, ExportTraceServiceResponse as Exported,
};
use opentelemetry_proto::tonic::common::v1::{KeyValue, any_value};
use opentelemetry_proto::tonic::trace::v1::{ResourceSpans, Span};
use tokio::net::TcpListener;
use tokio_rustls::TlsAcceptor;
use tokio_stream::wrappers::TcpListenerStream;
use tonic::body::Body;
use tower::ServiceExt;

#[derive(Clone)]
pub(crate) struct Receiver {
    pub(crate) url: String,
    kept: Arc<Mutex<Kept>>,
}

#[derive(Default)]
struct Kept {
    heads: Vec<(String, http::HeaderMap)>,
    spans: Vec<ResourceSpans>,
}

impl Receiver {
    pub(crate) async fn start(tls: Option<TlsAcceptor>) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let scheme = if tls.is_some() { "https" } else { "http" };
        let receiver = Self {
            url: format!("{scheme}://{}", listener.local_addr().unwrap()),
            kept: Arc::default(),
        };
        let shared = receiver.clone();
        let service = tower::service_fn(move |request| shared.clone().receive(request));
        let server = tonic::transport::Server::builder().accept_http1(true);
        let sockets = TcpListenerStream::new(listener);
        match tls {
            None => tokio::spawn(server.serve_with_incoming(service, sockets)),
            Some(tls) => {
                let sockets = sockets.then(move |socket| tls.accept(socket.unwrap()));
                tokio::spawn(server.serve_with_incoming(service, sockets))
            }
        };
        receiver
    }

    async fn receive(self, call: http::Request<Body>) -> Result<http::Response<Body>, Infallible> {
        let head = (call.uri().path().to_owned(), call.headers().clone());
        self.kept.lock().unwrap().heads.push(head);
        if call.headers()["content-type"] != "application/x-protobuf" {
            return TraceServiceServer::new(self).oneshot(call).await;
        }
        let body = call.into_body().collect().await.unwrap().to_bytes();
        self.keep(prost::Message::decode(body).unwrap());
        Ok(http::Response::default())
    }

    fn keep(&self, export: Export) {
        let mut kept = self.kept.lock().unwrap();
        kept.spans.extend(export.resource_spans);
    }

    /// The path and the headers of the first request.
    pub(crate) fn head(&self) -> Option<(String, http::HeaderMap)> {
        self.kept.lock().unwrap().heads.first().cloned()
    }

    pub(crate) fn resource(&self) -> Vec<KeyValue> {
        let resource = self.kept.lock().unwrap().spans[0].resource.clone();
        resource.unwrap().attributes
    }

    pub(crate) fn spans(&self) -> Vec<Span> {
        let resources = self.kept.lock().unwrap().spans.clone();
        let scopes = resources.into_iter().flat_map(|spans| spans.scope_spans);
        scopes.flat_map(|scope| scope.spans).collect()
    }

    pub(crate) fn named(&self, name: &str) -> Vec<Span> {
        let spans = self.spans().into_iter();
        spans.filter(|span| span.name == name).collect()
    }
}

#[udsink::async_trait]
impl TraceService for Receiver {
    async fn export(
        &self,
        request: tonic::Request<Export>,
    ) -> tonic::Result<tonic::Response<Exported>> {
        self.keep(request.into_inner());
        Ok(Exported::default().into())
    }
}

/// An attribute's value as text, which is empty if there is none.
pub(crate) fn attribute(attributes: &[KeyValue], key: &str) -> String {
    let found = attributes.iter().find(|attribute| attribute.key == key);
    match found.and_then(|found| found.value.clone()?.value) {
        Some(any_value::Value::StringValue(text)) => text,
        Some(any_value::Value::IntValue(number)) => number.to_string(),
        _ => String::new(),
    }
}

pub(crate) fn hex(id: &[u8]) -> String {
    id.iter().map(|byte| format!("{byte:02x}")).collect()
}
