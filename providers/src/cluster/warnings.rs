//! Collects the `Warning` headers with which the API server answers writes and dry runs. They are the only notice of a
//! deprecated API, of a policy in warn mode, and of pods that Pod Security will refuse.

use std::cell::RefCell;

use http::{HeaderMap, header};

tokio::task_local! {
    static COLLECTED: RefCell<Vec<String>>;
}

/// Runs `work`, and also returns the distinct warnings that its writes got.
pub(crate) async fn with_warnings<T>(work: impl Future<Output = T>) -> (T, Vec<String>) {
    COLLECTED.scope(RefCell::default(), async { (work.await, COLLECTED.with(RefCell::take)) }).await
}

/// Passes warnings to the innermost [`with_warnings`]. Outside one, they are dropped.
pub(super) fn record(warnings: impl IntoIterator<Item = String>) {
    let _ = COLLECTED.try_with(|collected| {
        let mut collected = collected.borrow_mut();
        for warning in warnings {
            if !collected.contains(&warning) {
                collected.push(warning);
            }
        }
    });
}

/// Returns the texts of a response's warnings. Each has the form `299 - "TEXT"`, and a proxy may join several with
/// commas.
pub(super) fn parse(headers: &HeaderMap) -> Vec<String> {
    let mut texts = Vec::new();
    for value in headers.get_all(header::WARNING) {
        let value = String::from_utf8_lossy(value.as_bytes());
        let mut rest = &*value;
        while let Some(start) = rest.find('"') {
            let mut strings = serde_json::Deserializer::from_str(&rest[start..]).into_iter::<String>();
            let Some(Ok(text)) = strings.next() else { break };
            texts.extend(rest.trim_start_matches([',', ' ']).starts_with("299 ").then_some(text));
            rest = &rest[start + strings.byte_offset()..];
        }
    }
    texts
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_servers_warnings_are_read_also_if_a_proxy_has_joined_them() {
        let values =
            [r#"299 - "would violate \"restricted\", twice", 299 - "b""#, r#"110 cache "stale""#, "299 - \"cut"];
        let headers = HeaderMap::from_iter(values.map(|value| (header::WARNING, value.parse().unwrap())));
        assert_eq!(parse(&headers), ["would violate \"restricted\", twice", "b"]);
    }
}
