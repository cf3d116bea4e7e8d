//! The key with which secrets are digested or encrypted before they reach the state. It is stored in the stack's record
//! on a cluster, and never in the state or in a plan.

use base64::Engine as _;
use base64::engine::general_purpose::STANDARD;
use ring::rand::{SecureRandom, SystemRandom};
use ring::{aead, hmac};
use sha2::{Digest, Sha256};

use crate::{Diagnostic, Value};

#[derive(Clone)]
pub struct Key([u8; 32]);

impl Key {
    pub(crate) fn generate() -> Result<Key, Diagnostic> {
        random().map(Key)
    }

    pub(crate) fn from_salt(salt: &str) -> Key {
        Key(Sha256::digest(format!("egs salt {salt}")).into())
    }

    /// Returns an id that tells this key from others without revealing it.
    pub(crate) fn id(&self) -> String {
        hex::encode(&self.derived("id").as_ref()[..8])
    }

    pub fn from_bytes(bytes: &[u8]) -> Option<Key> {
        bytes.try_into().ok().map(Key)
    }

    pub fn as_bytes(&self) -> &[u8] {
        &self.0
    }

    /// Returns a digest that ignores the order of map keys. Only secret leaves depend on this key, so losing the key
    /// changes no digest of a value without secrets.
    pub fn digest(&self, value: &Value) -> String {
        let key = self.derived("digest");
        let key = hmac::Key::new(hmac::HMAC_SHA256, key.as_ref());
        let mut json = value.to_json(&|leaf| {
            let plain = leaf.reveal();
            if leaf.has_secret() { hex::encode(hmac::sign(&key, plain.to_string().as_bytes())).into() } else { plain }
        });
        json.sort_all_objects();
        hex::encode(Sha256::digest(json.to_string()))
    }

    /// Encrypts a value that must be stored, may be secret, and cannot be read back from anywhere else.
    pub fn seal(&self, text: &str) -> Result<String, Diagnostic> {
        let nonce: [u8; aead::NONCE_LEN] = random()?;
        let mut bytes = text.as_bytes().to_vec();
        self.cipher()
            .and_then(|cipher| {
                cipher
                    .seal_in_place_append_tag(aead::Nonce::assume_unique_for_key(nonce), aead::Aad::empty(), &mut bytes)
                    .ok()
            })
            .ok_or_else(|| Diagnostic::error("cannot encrypt a value for the state"))?;
        Ok(STANDARD.encode([&nonce[..], &bytes].concat()))
    }

    /// Decrypts the result of [`Key::seal`], or returns `None` if another key sealed it.
    pub fn open(&self, sealed: &str) -> Option<String> {
        let mut bytes = STANDARD.decode(sealed).ok()?;
        let (nonce, body) = bytes.split_at_mut_checked(aead::NONCE_LEN)?;
        let nonce = aead::Nonce::try_assume_unique_for_key(nonce).ok()?;
        String::from_utf8(self.cipher()?.open_in_place(nonce, aead::Aad::empty(), body).ok()?.to_vec()).ok()
    }

    fn derived(&self, purpose: &str) -> hmac::Tag {
        hmac::sign(&hmac::Key::new(hmac::HMAC_SHA256, &self.0), purpose.as_bytes())
    }

    fn cipher(&self) -> Option<aead::LessSafeKey> {
        aead::UnboundKey::new(&aead::CHACHA20_POLY1305, self.derived("seal").as_ref()).ok().map(aead::LessSafeKey::new)
    }
}

pub(crate) fn random<const N: usize>() -> Result<[u8; N], Diagnostic> {
    let mut bytes = [0; N];
    SystemRandom::new().fill(&mut bytes).map_err(|_| Diagnostic::error("the system gave no random bytes"))?;
    Ok(bytes)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn only_a_secrets_digest_needs_the_key() {
        let (ours, theirs) = (Key([1; 32]), Key([2; 32]));
        assert_eq!(ours.digest(&json!({"a": 1, "b": 2}).into()), theirs.digest(&json!({"b": 2, "a": 1}).into()));
        let secret = |text: &str| Value::map([("a", Value::from(text).into_secret())]);
        assert_ne!(ours.digest(&secret("x")), theirs.digest(&secret("x")));
        assert_ne!(ours.digest(&secret("x")), ours.digest(&secret("y")));
    }

    #[test]
    fn only_the_sealing_key_opens() {
        let sealed = Key([1; 32]).seal("text").unwrap();
        assert_eq!(Key([1; 32]).open(&sealed).as_deref(), Some("text"));
        assert_eq!(Key([2; 32]).open(&sealed), None);
    }
}
