//! The one rule for whether the name of a key, a variable or a flag says that its value is a secret.

use heck::ToSnakeCase;

/// A key that contains one of these words is secret, unless one of [`ATTRIBUTES`] follows.
const PASSWORDS: &[&str] = &["password", "passwords", "passwd", "passphrase", "dockerconfigjson", "keydata"];

/// One of these words followed by `key` counts like one of [`PASSWORDS`].
const KEY_KINDS: &[&str] =
    &["api", "access", "secret", "private", "license", "licence", "tls", "gw", "signing", "encryption", "account"];

/// These words also begin ordinary names such as `secretStore`, so only [`QUALIFIERS`] may follow them.
const AMBIGUOUS: &[&str] = &["token", "tokens", "secret", "credential", "credentials", "pwd", "pass"];

const ENDS_LIKE_PASS: &[&str] = &["bypass", "compass", "surpass", "multipass", "lowpass", "highpass", "bandpass"];

/// These words say which secret is meant, or how it is encoded. Final digits are dropped, so `b64` is `b`.
#[rustfmt::skip]
const QUALIFIERS: &[&str] = &[
    "prod", "production", "staging", "stage", "dev", "test", "qa", "old", "new", "current", "previous", "primary",
    "secondary", "admin", "root", "value", "string", "txt", "b", "base",
];

/// These words make a key name something about a secret, such as where it is kept, and not the secret itself.
#[rustfmt::skip]
const ATTRIBUTES: &[&str] = &[
    "name", "names", "namespace", "ref", "refs", "key", "keys", "id", "file", "files", "filename", "path", "dir",
    "url", "uri", "endpoint", "env", "var", "header", "field", "prefix", "source", "from", "store", "provider", "type",
    "mode", "method", "format", "encoding", "encryption", "algorithm", "size", "length", "count", "limit", "ttl",
    "age", "timeout", "expiry", "expiration", "lifetime", "duration", "interval", "seconds", "days", "policy",
    "rotation", "reset", "job", "auth", "authentication", "enabled", "disabled", "required", "stdin", "through",
];

/// A key with one of these words counts a language model's tokens, and is not secret.
const QUANTITIES: &[&str] = &["max", "min", "num", "total", "per"];

/// Only this many final words of a key are examined, so that the time stays linear for a key of any length.
const WORDS_EXAMINED: usize = 8;

/// Whether the words of a key, a variable or a flag say that its value is a password, a token or the like.
pub fn is_secret_key(key: &str) -> bool {
    // This is a fast path: most keys contain none of these, and a large CRD has a hundred thousand keys.
    let lower = key.to_ascii_lowercase();
    if !["pass", "pwd", "token", "secret", "credential", "key", "docker"].iter().any(|part| lower.contains(part)) {
        return false;
    }
    let snake_case = key.to_snake_case();
    let words = snake_case.split('_').map(|word| word.trim_end_matches(|c: char| c.is_ascii_digit()));
    let words: Vec<&str> = words.filter(|word| !word.is_empty()).collect();
    // An environment variable holds a single value, so hiding one needlessly costs little.
    let is_variable = !key.contains(char::is_lowercase);
    (0..words.len()).rev().take(WORDS_EXAMINED).any(|at| {
        // A name may be spelt as one word or as several, as `apikey` and `docker_config_json` are.
        let (word, joined, rest) = (words[at], words[at.saturating_sub(2)..=at].concat(), &words[at + 1..]);
        let ends_in = |text: &str, endings: &[&str]| endings.iter().any(|ending| text.ends_with(ending));
        let has_attribute = || rest.iter().any(|word| ATTRIBUTES.contains(word));
        if ends_in(&joined, PASSWORDS) || joined.strip_suffix("key").is_some_and(|kind| ends_in(kind, KEY_KINDS)) {
            return !has_attribute();
        }
        let is_count = || word.starts_with("token") && words.iter().any(|word| QUANTITIES.contains(word));
        ends_in(word, AMBIGUOUS)
            && !ENDS_LIKE_PASS.contains(&word)
            && !is_count()
            && if is_variable { !has_attribute() } else { rest.iter().all(|word| QUALIFIERS.contains(word)) }
    })
}

/// The older, narrower rule with which existing states were digested. It is used only to recognise those digests.
pub(super) fn is_secret_key_v1(key: &str) -> bool {
    let key = key.to_lowercase().replace(['_', '-', '.'], "");
    let ends = ["token", "secret", "credential", "credentials", "apikey", "accesskey", "secretkey", "privatekey"];
    let passwords = ["password", "passwd", "passphrase", "pwd", "dbpass", "dockerconfigjson"];
    passwords.iter().chain(&ends).any(|word| key.ends_with(word))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_key_is_secret_by_its_words() {
        let keys = "password PGPASSWORD adminPassword SMTP_PASS smtpPass smtp.pass dbpass PGPASS EXAMPLE_COM_PASS \
            REDIS_PASSWORD_PROD redisPasswordReplica password2 password.txt passwords passwordHash MYSQL_PWD passphrase \
            token --token authtoken GITHUB_TOKEN_ACME tokenProd apiTokens clientSecret secretValue credentials \
            apiKey APIKey api-key NGC_API_KEY AWS_SECRET_ACCESS_KEY SECRET_KEY_BASE privateKey tls.key licenseKey \
            signing_key client-key-data .dockerconfigjson dockerConfigJson";
        let missed = Vec::from_iter(keys.split_whitespace().filter(|key| !is_secret_key(key)));
        assert_eq!(missed, [""; 0]);
    }

    #[test]
    fn a_key_that_only_mentions_a_secret_is_not() {
        let keys = "bypass BYPASS compass passive passthrough PASS_THROUGH passHostHeader passwordless key publicKey \
            secretName SECRET_NAME secretRef secretKeyRef secretStore secretProviderClass imagePullSecrets \
            tokenTTL TOKEN_TTL tokenUrl tokenReview tokenizer max_tokens MAX_NUM_BATCHED_TOKENS \
            passwordKey existingSecretPasswordKey POSTGRES_PASSWORD_FILE passwordPolicy password_encryption \
            --password-stdin AWS_ACCESS_KEY_ID privateKeySecretRef credentialsFile topologyKey _ 1";
        let hidden = Vec::from_iter(keys.split_whitespace().filter(|key| is_secret_key(key)));
        assert_eq!(hidden, [""; 0]);
    }
}
