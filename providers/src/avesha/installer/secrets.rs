//! Detects secrets heuristically in the commands of an `egs-installer-config.yaml`, whose format cannot mark a value as secret.

use egs_engine::is_secret_key;

use crate::convert::secrets::has_credentials_in_url;

/// Returns the part of a shell command before the first word that may hold a secret, or `None` if there is no such
/// word.
pub(super) fn before_secret(text: &str) -> Option<&str> {
    let mut start = 0;
    for word in text.split_inclusive(char::is_whitespace) {
        let keys = word.split_inclusive(['=', ':']).filter_map(|part| part.strip_suffix(['=', ':']));
        let flag = word.strip_prefix("--").map(str::trim_end);
        let names_one = keys.chain(flag).any(|name| is_secret_key(name.trim_matches(['"', '\''])));
        // Outside a `login` command, `-p` means a patch or a port.
        let is_login = (word.starts_with("-p") && text[..start].split_whitespace().any(|word| word == "login"))
            || ((word.starts_with("-u") || word.starts_with("--user")) && text[..start].contains("curl"));
        if names_one
            || is_login
            || word.starts_with("--from-literal")
            || word.trim_end() == "Bearer"
            || has_credentials_in_url(word)
        {
            return Some(&text[..start]);
        }
        start += word.len();
    }
    None
}
