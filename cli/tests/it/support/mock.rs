//! An HTTP or HTTPS server on loopback that answers with a test's function.

use std::sync::Arc;

use bytes::Bytes;
use http::{Request, Response};
use http_body_util::{BodyExt, Full};
use hyper::body::Incoming;
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::rt::TokioIo;
use rustls::client::danger::HandshakeSignatureValid;
use rustls::pki_types::{CertificateDer, PrivatePkcs8KeyDer, UnixTime};
use rustls::server::danger::{ClientCertVerified, ClientCertVerifier};
use rustls::{DigitallySignedStruct, DistinguishedName, Error, ServerConfig, SignatureScheme};
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::TcpListener;
use tokio::task::AbortHandle;
use tokio_rustls::TlsAcceptor;

use super::block_on;

type Handler = dyn Fn(Request<Bytes>) -> Response<Bytes> + Send + Sync;

pub struct Mock {
    /// The host and port.
    pub address: String,
    serving: AbortHandle,
}

/// What the client said in the TLS handshake. Each request has it as an extension.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Handshake {
    pub server_name: Option<String>,
    pub client_certificate: Option<Vec<u8>>,
}

impl Mock {
    /// Starts the server. It speaks TLS if it gets a certificate and its key.
    pub fn start(
        identity: Option<(&rcgen::Certificate, &rcgen::KeyPair)>,
        handler: impl Fn(Request<Bytes>) -> Response<Bytes> + Send + Sync + 'static,
    ) -> Mock {
        let (listener, handler) = (block_on(TcpListener::bind("127.0.0.1:0")).unwrap(), Arc::new(handler));
        let address = listener.local_addr().unwrap().to_string();
        let acceptor = identity.map(|(certificate, key)| {
            let config =
                ServerConfig::builder_with_provider(rustls::crypto::CryptoProvider::get_default().unwrap().clone());
            let config =
                config.with_safe_default_protocol_versions().unwrap().with_client_cert_verifier(Arc::new(AnyClient));
            let key = PrivatePkcs8KeyDer::from(key.serialize_der());
            TlsAcceptor::from(Arc::new(config.with_single_cert(vec![certificate.der().clone()], key.into()).unwrap()))
        });
        let accept = async move {
            while let Ok((stream, _)) = listener.accept().await {
                let (acceptor, handler) = (acceptor.clone(), handler.clone());
                tokio::spawn(async move {
                    stream.set_nodelay(true).ok()?;
                    let Some(acceptor) = acceptor else { return serve(stream, Handshake::default(), handler).await };
                    let stream = acceptor.accept(stream).await.ok()?;
                    let (_, session) = stream.get_ref();
                    let client_certificate = session.peer_certificates().map(|chain| chain[0].to_vec());
                    let handshake =
                        Handshake { server_name: session.server_name().map(Into::into), client_certificate };
                    serve(stream, handshake, handler).await
                });
            }
        };
        Mock { address, serving: block_on(async { tokio::spawn(accept).abort_handle() }) }
    }

    pub fn respond(status: u16, headers: &[(&str, &str)], body: impl Into<Bytes>) -> Response<Bytes> {
        let builder = headers.iter().fold(Response::builder(), |builder, (name, value)| builder.header(*name, *value));
        builder.status(status).body(body.into()).unwrap()
    }

    pub fn forward(upstream: &kube::Client, request: Request<Bytes>) -> Response<Bytes> {
        block_on(async {
            let (head, body) = upstream.send(request.map(Into::into)).await.unwrap().into_parts();
            Response::from_parts(head, body.collect_bytes().await.unwrap())
        })
    }
}

impl Drop for Mock {
    fn drop(&mut self) {
        self.serving.abort();
    }
}

async fn serve(
    stream: impl AsyncRead + AsyncWrite + Unpin + Send,
    handshake: Handshake,
    handler: Arc<Handler>,
) -> Option<()> {
    let respond = move |request: Request<Incoming>| {
        let (handshake, handler) = (handshake.clone(), handler.clone());
        async move {
            let (mut head, body) = request.into_parts();
            head.extensions.insert(handshake);
            let request = Request::from_parts(head, body.collect().await?.to_bytes());
            Ok::<_, hyper::Error>(tokio::task::spawn_blocking(move || handler(request)).await.unwrap().map(Full::new))
        }
    };
    http1::Builder::new().serve_connection(TokioIo::new(stream), service_fn(respond)).await.ok()
}

/// Asks for a client certificate, and accepts any or none.
#[derive(Debug)]
struct AnyClient;

type Verified = Result<HandshakeSignatureValid, Error>;

impl ClientCertVerifier for AnyClient {
    fn client_auth_mandatory(&self) -> bool {
        false
    }

    fn root_hint_subjects(&self) -> &[DistinguishedName] {
        &[]
    }

    fn verify_client_cert(
        &self,
        _: &CertificateDer,
        _: &[CertificateDer],
        _: UnixTime,
    ) -> Result<ClientCertVerified, Error> {
        Ok(ClientCertVerified::assertion())
    }

    fn verify_tls12_signature(&self, _: &[u8], _: &CertificateDer, _: &DigitallySignedStruct) -> Verified {
        Ok(HandshakeSignatureValid::assertion())
    }

    fn verify_tls13_signature(&self, _: &[u8], _: &CertificateDer, _: &DigitallySignedStruct) -> Verified {
        Ok(HandshakeSignatureValid::assertion())
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        vec![SignatureScheme::ECDSA_NISTP256_SHA256, SignatureScheme::ECDSA_NISTP384_SHA384]
    }
}
