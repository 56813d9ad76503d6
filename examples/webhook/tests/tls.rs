//! A private CA. The variables that name it are read by a process, so they are tested here.

use std::fs;
use std::sync::Arc;

use rcgen::{BasicConstraints, CertificateParams, DnType, IsCa, KeyPair};
use tokio::net::{TcpListener, TcpStream};
use tokio::runtime::Runtime;
use tokio_rustls::TlsAcceptor;
use tokio_rustls::rustls::{ServerConfig, crypto::ring, pki_types::PrivateKeyDer};
use udsink_testkit::{Example, Mock};

/// Puts TLS before the mock. Gives its URL, and the CA's certificate.
fn terminate(runtime: &Runtime, mock: &Mock) -> (String, String) {
    let ca_key = KeyPair::generate().unwrap();
    let key = KeyPair::generate().unwrap();
    let mut ca = CertificateParams::default();
    ca.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
    ca.distinguished_name
        .push(DnType::CommonName, "A private CA");
    let ca = ca.self_signed(&ca_key).unwrap();
    let leaf = CertificateParams::new(["127.0.0.1".to_owned()]).unwrap();
    let leaf = leaf.signed_by(&key, &ca, &ca_key).unwrap();
    let key = PrivateKeyDer::Pkcs8(key.serialize_der().into());
    #[allow(deprecated, reason = "ring lacks only post-quantum key exchange")]
    let config = ServerConfig::builder_with_provider(ring::default_provider().into());
    let config = config
        .with_safe_default_protocol_versions()
        .unwrap()
        .with_no_client_auth();
    let config = config.with_single_cert(vec![leaf.into()], key).unwrap();
    let acceptor = TlsAcceptor::from(Arc::new(config));
    let inner = mock.address;

    let listener = runtime.block_on(TcpListener::bind("127.0.0.1:0")).unwrap();
    let url = format!("https://{}/", listener.local_addr().unwrap());
    runtime.spawn(async move {
        while let Ok((client, _)) = listener.accept().await {
            let handshake = acceptor.accept(client);
            tokio::spawn(async move {
                let mut client = handshake.await?;
                let mut inner = TcpStream::connect(inner).await?;
                tokio::io::copy_bidirectional(&mut client, &mut inner).await
            });
        }
    });
    (url, ca.pem())
}

/// Posts the sample, and gives the first message's result.
fn post(url: &str, trust: (&str, &str)) -> String {
    let sink = Example {
        binary: env!("CARGO_BIN_EXE_example-webhook"),
        env: &[("WEBHOOK_URL", url), ("NO_PROXY", "*"), trust],
    };
    sink.run(
        "events.jsonl",
        &["--retries", "0", "--on-failure", "fallback"],
    )
    .results[0]
        .to_string()
}

#[test]
fn a_file_or_a_folder_names_the_ca() {
    let runtime = Runtime::new().unwrap();
    let mock = Mock::start(async |_| ());
    let (url, ca) = terminate(&runtime, &mock);
    let folder = tempfile::tempdir().unwrap();
    let file = folder.path().join("ca.crt");
    fs::write(&file, ca.replace('\n', "\r\n")).unwrap();
    for (name, path) in [("SSL_CERT_FILE", &*file), ("SSL_CERT_DIR", folder.path())] {
        let result = post(&url, (name, path.to_str().unwrap()));
        assert!(result.contains(r#""status":"success""#), "{result}");
    }
    assert_eq!(mock.received().len(), 6);
}

#[test]
fn an_unknown_ca_is_refused_with_the_remedy() {
    let runtime = Runtime::new().unwrap();
    let mock = Mock::start(async |_| ());
    let result = post(&terminate(&runtime, &mock).0, ("SSL_CERT_DIR", "tests"));
    assert!(
        result.contains("UnknownIssuer; to trust a private CA"),
        "{result}"
    );
    assert!(mock.received().is_empty());
}

#[test]
fn a_redirect_out_of_tls_is_refused() {
    let runtime = Runtime::new().unwrap();
    let plain = Mock::start(async |_| ());
    let target = plain.url("/");
    let mock = Mock::start(async move |_| axum::response::Redirect::temporary(&target));
    let (url, ca) = terminate(&runtime, &mock);
    let file = tempfile::NamedTempFile::new().unwrap();
    fs::write(&file, ca).unwrap();
    let result = post(&url, ("SSL_CERT_FILE", file.path().to_str().unwrap()));
    assert!(result.contains("which has no TLS"), "{result}");
    assert!(plain.received().is_empty());
}
