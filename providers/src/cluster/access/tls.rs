//! Builds the TLS settings for an API server. They accept two things that Go does and rustls's defaults do not: an X.509
//! v1 client certificate, and the server's own certificate in place of its CA.

use std::sync::Arc;

use egs_engine::Diagnostic;
use rustls::client::WebPkiServerVerifier;
use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::crypto::{CryptoProvider, verify_tls12_signature, verify_tls13_signature};
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer, ServerName, UnixTime};
use rustls::server::ParsedCertificate;
use rustls::sign::{CertifiedKey, SingleCertAndKey};
use rustls::{CertificateError, ClientConfig, DigitallySignedStruct, Error, RootCertStore, SignatureScheme};

use super::kubeconfig::Entry;

/// A client certificate and its private key, both in PEM format.
pub(super) struct Identity {
    pub certificate: Vec<u8>,
    pub key: Vec<u8>,
}

pub(super) fn config(cluster: &Entry, identity: Option<&Identity>) -> Result<ClientConfig, Diagnostic> {
    let failed = |error: Error| Diagnostic::error(format!("cannot set up TLS: {error}"));
    let provider = Arc::new(crate::os::tools::crypto_provider());
    let verifier: Arc<dyn ServerCertVerifier> = match cluster.pem("certificate-authority")? {
        _ if cluster.is_true("insecure-skip-tls-verify") => {
            Arc::new(Verifier { trust: None, provider: provider.clone() })
        }
        Some(pem) => Arc::new(Verifier { trust: Some(Trust::of(&pem, &provider)?), provider: provider.clone() }),
        None => Arc::new(rustls_platform_verifier::Verifier::new(provider.clone()).map_err(failed)?),
    };
    let builder = ClientConfig::builder_with_provider(provider.clone()).with_safe_default_protocol_versions();
    let builder = builder.map_err(failed)?.dangerous().with_custom_certificate_verifier(verifier);
    let Some(Identity { certificate, key }) = identity else { return Ok(builder.with_no_client_auth()) };
    let key = PrivateKeyDer::from_pem_slice(key).ok().and_then(|key| provider.key_provider.load_private_key(key).ok());
    let key = key.ok_or_else(|| {
        Diagnostic::error("its client key is encrypted, malformed or of an unsupported type")
            .help("use RSA with 2048 to 4096 bits, ECDSA with P-256 or P-384, or Ed25519")
    })?;
    // `CertifiedKey::new` leaves the certificate for the server to parse, whereas rustls's own parser refuses version 1.
    let certified = CertifiedKey::new(certificates(certificate, "client certificate")?, key);
    Ok(builder.with_client_cert_resolver(Arc::new(SingleCertAndKey::from(certified))))
}

fn certificates(pem: &[u8], what: &str) -> Result<Vec<CertificateDer<'static>>, Diagnostic> {
    let all = Vec::from_iter(CertificateDer::pem_slice_iter(pem).flatten());
    if all.is_empty() { Err(Diagnostic::error(format!("its {what} is not in PEM format"))) } else { Ok(all) }
}

/// The certificates of a kubeconfig's `certificate-authority`.
#[derive(Debug)]
struct Trust {
    certificates: Vec<CertificateDer<'static>>,
    chains: Arc<WebPkiServerVerifier>,
}

impl Trust {
    fn of(pem: &[u8], provider: &Arc<CryptoProvider>) -> Result<Trust, Diagnostic> {
        let (certificates, mut roots) = (certificates(pem, "certificate authority")?, RootCertStore::empty());
        roots.add_parsable_certificates(certificates.iter().cloned());
        let chains = WebPkiServerVerifier::builder_with_provider(roots.into(), provider.clone()).build();
        Ok(Trust {
            certificates,
            chains: chains.map_err(|_| Diagnostic::error("its certificate authority is malformed"))?,
        })
    }
}

/// Verifies the server's certificate. `trust` is `None` for `insecure-skip-tls-verify`.
#[derive(Debug)]
struct Verifier {
    trust: Option<Trust>,
    provider: Arc<CryptoProvider>,
}

impl ServerCertVerifier for Verifier {
    fn verify_server_cert(
        &self,
        certificate: &CertificateDer<'_>,
        intermediates: &[CertificateDer<'_>],
        name: &ServerName<'_>,
        ocsp: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, Error> {
        let Some(Trust { certificates, chains }) = &self.trust else { return Ok(ServerCertVerified::assertion()) };
        match chains.verify_server_cert(certificate, intermediates, name, ocsp, now) {
            // A certificate that is itself trusted needs no issuer, and may be marked as a CA. webpki reports these two
            // errors only after it has checked the dates, so only the name is left to check.
            Err(Error::InvalidCertificate(CertificateError::UnknownIssuer | CertificateError::Other(_)))
                if certificates.iter().any(|trusted| trusted[..] == certificate[..]) =>
            {
                rustls::client::verify_server_name(&ParsedCertificate::try_from(certificate)?, name)?;
                Ok(ServerCertVerified::assertion())
            }
            outcome => outcome,
        }
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        verify_tls12_signature(message, certificate, signature, &self.provider.signature_verification_algorithms)
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        verify_tls13_signature(message, certificate, signature, &self.provider.signature_verification_algorithms)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.provider.signature_verification_algorithms.supported_schemes()
    }
}

#[cfg(test)]
mod tests {
    use rcgen::{BasicConstraints, CertificateParams, IsCa, KeyPair, date_time_ymd};

    use super::*;

    /// Returns a self-signed certificate for `api.example` that is marked as a CA, as `openssl req -x509` makes it.
    fn self_signed(last_year: i32) -> rcgen::Certificate {
        let mut parameters = CertificateParams::new(["api.example".to_owned()]).unwrap();
        (parameters.is_ca, parameters.not_after) =
            (IsCa::Ca(BasicConstraints::Unconstrained), date_time_ymd(last_year, 1, 1));
        parameters.self_signed(&KeyPair::generate().unwrap()).unwrap()
    }

    fn accepts(trusted: &rcgen::Certificate, served: &rcgen::Certificate, name: &str) -> bool {
        let provider = Arc::new(crate::os::tools::crypto_provider());
        let verifier = Verifier { trust: Some(Trust::of(trusted.pem().as_bytes(), &provider).unwrap()), provider };
        verifier.verify_server_cert(served.der(), &[], &name.try_into().unwrap(), &[], UnixTime::now()).is_ok()
    }

    #[test]
    fn a_certificate_that_is_itself_trusted_is_still_checked() {
        let (valid, other, expired) = (self_signed(4000), self_signed(4000), self_signed(2001));
        assert!(accepts(&valid, &valid, "api.example"));
        assert!(!accepts(&valid, &valid, "other.example"));
        assert!(!accepts(&valid, &other, "api.example"));
        assert!(!accepts(&expired, &expired, "api.example"));
    }
}
