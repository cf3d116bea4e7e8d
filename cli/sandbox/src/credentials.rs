//! Generates fresh keys, certificates and tokens for each sandbox cluster.

use rcgen::{
    BasicConstraints, CertificateParams, DnType, ExtendedKeyUsagePurpose, IsCa, Issuer, KeyPair, KeyUsagePurpose,
    PKCS_ECDSA_P256_SHA256,
};
use ring::rand::{SecureRandom, SystemRandom};

use crate::Error;

/// One cluster's credentials. Every field except the token is in PEM format.
pub(crate) struct Credentials {
    pub ca: String,
    pub serving_certificate: String,
    pub serving_key: String,
    pub service_account_key: String,
    pub service_account_public_key: String,
    pub admin_token: String,
}

impl Credentials {
    pub fn generate() -> Result<Self, Error> {
        Self::with_token(token()?).map_err(|error| Error::Credentials(error.to_string()))
    }

    fn with_token(admin_token: String) -> Result<Self, rcgen::Error> {
        let new_key = || KeyPair::generate_for(&PKCS_ECDSA_P256_SHA256);
        let (ca_key, serving_key, service_account_key) = (new_key()?, new_key()?, new_key()?);

        let mut ca = CertificateParams::default();
        ca.distinguished_name.push(DnType::CommonName, "egs sandbox CA");
        ca.is_ca = IsCa::Ca(BasicConstraints::Constrained(0));
        ca.key_usages = vec![KeyUsagePurpose::KeyCertSign];

        let mut serving = CertificateParams::new(["127.0.0.1".to_owned(), "localhost".to_owned()])?;
        serving.distinguished_name.push(DnType::CommonName, "kube-apiserver");
        serving.extended_key_usages = vec![ExtendedKeyUsagePurpose::ServerAuth];
        serving.use_authority_key_identifier_extension = true;

        Ok(Self {
            ca: ca.self_signed(&ca_key)?.pem(),
            serving_certificate: serving.signed_by(&serving_key, &Issuer::new(ca, ca_key))?.pem(),
            serving_key: serving_key.serialize_pem(),
            service_account_key: service_account_key.serialize_pem(),
            service_account_public_key: service_account_key.public_key_pem(),
            admin_token,
        })
    }
}

pub(crate) fn token() -> Result<String, Error> {
    let mut bytes = [0; 24];
    SystemRandom::new().fill(&mut bytes).map_err(|_| Error::Credentials("the system gives no randomness".into()))?;
    Ok(hex::encode(bytes))
}
