//! Parses the requests of an `http` resource, which manages one remote object in a REST API.
//!
//! The state stores these types, encrypted, so their serialised form must stay compatible.

use std::collections::BTreeMap;

use egs_engine::provider::Failure;
use egs_engine::{Diagnostic, Value, mark_passwords, mark_secrets, mask_urls};
use http::{HeaderName, HeaderValue, Method};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value as Json};

use crate::resource::input::{PLACEHOLDER, collect_failures, field_error, text, texts, with_placeholders};
use crate::resource::offline::changed_paths;

const ESCAPED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'_').remove(b'.').remove(b'~');

pub(super) type Headers = BTreeMap<String, String>;

/// One configured HTTP request.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct RequestSpec {
    #[serde(default)]
    pub method: String,
    /// The URL path. `{KEY}` is replaced with that key's value in the remote object.
    pub path: String,
    #[serde(default)]
    pub headers: Headers,
    #[serde(default)]
    pub body: Json,
    /// The key of the response body that holds the result.
    pub field: Option<String>,
    /// If set, the response is a list, and the remote object is the item that has these values.
    #[serde(rename = "where")]
    pub wanted: Option<Map<String, Json>>,
}

/// A Kubernetes Service, reached through the API server's proxy.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Service {
    pub namespace: String,
    pub name: String,
    pub port: u16,
    #[serde(default)]
    pub tls: bool,
}

/// How to reach the API. Changing this does not change the remote object.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub(super) struct Endpoint {
    pub url: Option<String>,
    pub service: Option<Service>,
    /// The name of the mock API to use in the sandbox.
    pub stand_in: Option<String>,
    pub headers: Headers,
    /// The request that fetches a bearer token.
    pub token: Option<RequestSpec>,
}

/// The parsed inputs of an `http` resource.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub(super) struct HttpSpec {
    #[serde(rename = "way")]
    pub endpoint: Endpoint,
    pub create: RequestSpec,
    pub read: Option<RequestSpec>,
    pub update: Option<RequestSpec>,
    pub delete: Option<RequestSpec>,
    /// The keys of the remote object to keep. If empty, all are kept.
    pub pick: Vec<String>,
    /// The secret strings in the inputs, to hide if the API echoes them.
    pub secrets: Vec<String>,
}

impl RequestSpec {
    pub fn keys(&self) -> impl Iterator<Item = &str> {
        self.path.split('{').skip(1).filter_map(|rest| Some(rest.split_once('}')?.0))
    }

    pub fn path_of(&self, object: &Json) -> Result<String, String> {
        self.keys().try_fold(self.path.clone(), |path, key| {
            let value = Value::from(&object[key]).to_text().filter(|value| !matches!(&**value, "" | "." | ".."));
            let value = value.ok_or_else(|| format!("the API gave no `{key}` for {self}"))?;
            Ok(path.replace(&format!("{{{key}}}"), &utf8_percent_encode(&value, ESCAPED).to_string()))
        })
    }
}

impl std::fmt::Display for RequestSpec {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{} {}", self.method, mask_urls(&self.path))
    }
}

fn parsed<T: DeserializeOwned>(inputs: &Value, field: &str, keys: &str) -> Result<Option<T>, Failure> {
    let invalid = |error| field_error(field, format!("in `{field}`: {error}"), format!("it takes {keys}"));
    let given = Some(inputs.get(field)).filter(|given| given.is_map());
    given.map(|given| serde_json::from_value(with_placeholders(given)).map_err(invalid)).transpose()
}

fn request_spec(inputs: &Value, field: &str, usual: Method) -> Result<Option<RequestSpec>, Failure> {
    let Some(mut request_spec) =
        parsed::<RequestSpec>(inputs, field, "`path`, `method`, `headers`, `body`, `field` and `where`")?
    else {
        return Ok(None);
    };
    request_spec.method =
        if request_spec.method.is_empty() { usual.to_string() } else { request_spec.method.to_uppercase() };
    let problem = match () {
        () if inputs.get(field).get("path").has_secret() => {
            ("its `path` is secret", "pass secrets in `headers` or `body`")
        }
        () if !request_spec.path.starts_with(['/']) && request_spec.path != PLACEHOLDER => {
            ("its `path` is not valid", "begin it with `/`")
        }
        () if request_spec.path.contains(char::is_whitespace) => ("its `path` holds a space", "write that as `%20`"),
        () if request_spec.method.parse::<Method>().is_err() => ("its `method` is not valid", "write it as in `PUT`"),
        () if request_spec.keys().next().is_some() && matches!(field, "create" | "token") => {
            ("its `path` cannot use `{…}`, since the object does not exist yet", "write the `path` out")
        }
        () if field == "token" && request_spec.field.is_none() => {
            ("`field` is missing", "name the key of the answer that holds the token")
        }
        () if field != "read" && request_spec.wanted.is_some() => ("`where` has no effect", "move it to `read`"),
        () => return Ok(Some(request_spec)),
    };
    Err(field_error(field, format!("in `{field}`: {}", problem.0), problem.1))
}

impl HttpSpec {
    /// Parses the inputs, with placeholders for the values that are known only after apply.
    pub fn of(inputs: &Value) -> Result<HttpSpec, Vec<Failure>> {
        let endpoint = Endpoint {
            url: text(inputs, "url").map(|url| url.trim_end_matches('/').to_owned()),
            service: parsed(inputs, "service", "`namespace`, `name`, `port` and `tls`")?,
            stand_in: text(inputs, "stand_in").map(str::to_owned),
            headers: parsed(inputs, "headers", "text")?.unwrap_or_default(),
            token: request_spec(inputs, "token", Method::POST)?,
        };
        let spec = HttpSpec {
            endpoint,
            create: request_spec(inputs, "create", Method::POST)?.unwrap_or_default(),
            read: request_spec(inputs, "read", Method::GET)?,
            update: request_spec(inputs, "update", Method::PUT)?,
            delete: request_spec(inputs, "delete", Method::DELETE)?,
            pick: texts(inputs.get("pick")),
            secrets: [crate::object::diff::secret_texts(&mark_secrets(inputs)), mark_passwords(inputs).secret_texts()]
                .concat(),
        };
        spec.check(inputs).map(|()| spec)
    }

    fn request_specs(&self) -> impl Iterator<Item = &RequestSpec> {
        [&self.endpoint.token, &self.read, &self.update, &self.delete].into_iter().flatten().chain([&self.create])
    }

    fn check(&self, inputs: &Value) -> Result<(), Vec<Failure>> {
        let Endpoint { url, service, token, .. } = &self.endpoint;
        let headers =
            || self.request_specs().flat_map(|request_spec| &request_spec.headers).chain(&self.endpoint.headers);
        let is_url = |url: &str| {
            reqwest::Url::parse(url).is_ok_and(|url| {
                matches!(url.scheme(), "http" | "https")
                    && url.username().is_empty()
                    && url.password().is_none()
                    && url.query().is_none()
            })
        };
        let is_unfit = |(name, value): &(&String, &String)| {
            name.parse::<HeaderName>().is_err() || value.parse::<HeaderValue>().is_err()
        };
        let is_dropped = |(name, _): (&String, &String)| ["authorization", "host"].contains(&&*name.to_lowercase());
        let is_unclear = inputs.get("url").is_null() == inputs.get("service").is_null();
        collect_failures([
            is_unclear.then(|| field_error("url", "it needs either `url` or `service`", "give exactly one")),
            url.as_ref().filter(|url| !is_url(url)).map(|_| {
                field_error(
                    "url",
                    "`url` is not the base of an API",
                    "write it as in `https://api.example.com`, with no login or query",
                )
            }),
            headers().find(is_unfit).map(|(name, _)| {
                field_error(
                    "headers",
                    format!("the header `{name}` cannot be sent"),
                    "a value is one line; add `| trim`",
                )
            }),
            (service.is_some() && (token.is_some() || headers().any(is_dropped))).then(|| {
                let message = "the API server passes no `Host`, `Authorization` or token on to a Service";
                field_error("service", message, "use `url`, or another header")
            }),
        ])
    }

    /// Whether `read` can find the remote object without knowing any of its keys, such as an ID.
    pub fn can_search(&self) -> bool {
        self.read.as_ref().is_some_and(|read| read.keys().next().is_none())
    }

    /// Whether both specs send the same `read` to the same API, and so find the same object.
    pub fn has_same_read_as(&self, other: &HttpSpec) -> bool {
        let host = |spec: &HttpSpec| {
            spec.endpoint
                .headers
                .iter()
                .find(|(name, _)| name.eq_ignore_ascii_case("host"))
                .map(|(_, host)| host.clone())
        };
        (&self.endpoint.url, &self.endpoint.service, host(self), &self.read)
            == (&other.endpoint.url, &other.endpoint.service, host(other), &other.read)
    }

    fn path_keys(&self) -> impl Iterator<Item = &str> {
        self.request_specs().flat_map(RequestSpec::keys)
    }

    /// Returns the part of the remote object to store. Fails if the object lacks a key that a path or `pick` names.
    pub fn stored_part(&self, object: Json) -> Result<Json, Diagnostic> {
        let keys = || self.pick.iter().map(String::as_str).chain(self.path_keys());
        if let Some(key) = keys().find(|key| object.get(key).is_none()) {
            let help =
                "check `field`, `pick` and the paths; if `create` answers without it, add a `read` that finds it";
            return Err(Diagnostic::error(format!("the API gave no `{key}`")).help(help));
        }
        Ok(if self.pick.is_empty() { object } else { keys().map(|key| (key, object[key].clone())).collect() })
    }

    /// Whether two responses describe the same remote object, judging by the keys that the paths use.
    pub fn is_same(&self, ours: &Json, other: &Json) -> bool {
        self.path_keys().all(|key| ours.get(key).is_none_or(|value| *value == other[key]))
    }

    /// Returns the remote object as it will be after `update`.
    pub fn updated(&self, object: &Json) -> Json {
        let sent = self.update.iter().filter_map(|update| update.body.as_object()).flatten();
        let known = Map::from_iter(
            sent.filter(|(key, _)| object.get(key).is_some()).map(|(key, value)| (key.clone(), value.clone())),
        );
        if known.is_empty() { object.clone() } else { overlaid(object, &known.into()) }
    }

    /// Returns two lists of changed fields: those that `update` can send, and those that force a replacement.
    pub fn changes_since(&self, old: &HttpSpec) -> [Vec<String>; 2] {
        let between = |old: &Json, new: &Json| {
            let mut paths = Vec::new();
            changed_paths(&old.into(), &new.into(), "body", &mut paths);
            paths
        };
        let update = |spec: &HttpSpec| spec.update.as_ref().map_or(Json::Null, |update| update.body.clone());
        let fixed = |create: &RequestSpec| match (create.body.clone(), update(self)) {
            (Json::Object(body), Json::Object(later)) => {
                body.into_iter().filter(|(key, _)| !later.contains_key(key)).collect()
            }
            (_, later) if later == self.create.body => Json::Null,
            (body, _) => body,
        };
        let mut replacing = between(&fixed(&old.create), &fixed(&self.create));
        replacing.extend((old.create.path != self.create.path).then(|| "path".to_owned()));
        [self.update.iter().flat_map(|_| between(&update(old), &update(self))).collect(), replacing]
    }
}

pub(super) fn overlaid(object: &Json, newer: &Json) -> Json {
    match (object, newer) {
        (Json::Object(object), Json::Object(newer)) => object.clone().into_iter().chain(newer.clone()).collect(),
        _ => newer.clone(),
    }
}
