//! The TLS certificate and the bearer token with which Helm and the relay (the local proxy to the API server)
//! authenticate each other. TLS is needed because Helm sends a token only over TLS.

use std::io;
use std::sync::Arc;

use ring::rand::{SecureRandom, SystemRandom};
use rustls::ServerConfig;
use rustls::pki_types::PrivatePkcs8KeyDer;
use tokio_rustls::TlsAcceptor;

/// The relay's self-signed certificate, which is generated for each run of egs. The private key stays in memory.
pub(crate) struct Identity {
    /// The certificate in PEM format.
    pub certificate: String,
    pub acceptor: TlsAcceptor,
}

impl Identity {
    pub fn generate() -> io::Result<Identity> {
        let made = rcgen::generate_simple_self_signed(["127.0.0.1".to_owned()]).map_err(io::Error::other)?;
        let key = PrivatePkcs8KeyDer::from(made.signing_key.serialize_der());
        let config = ServerConfig::builder_with_provider(Arc::new(crate::os::tools::crypto_provider()))
            .with_safe_default_protocol_versions()
            .map_err(io::Error::other)?
            .with_no_client_auth()
            .with_single_cert(vec![made.cert.der().clone()], key.into());
        Ok(Identity { certificate: made.cert.pem(), acceptor: Arc::new(config.map_err(io::Error::other)?).into() })
    }
}

pub(super) fn token() -> io::Result<String> {
    let mut bytes = [0; 32];
    SystemRandom::new().fill(&mut bytes).map_err(|_| io::Error::other("the system gives no randomness"))?;
    Ok(hex::encode(bytes))
}
