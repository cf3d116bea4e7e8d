//! A mock of the NVIDIA Cloud Functions (NVCF) API, covering the calls that register a compute cluster with a control
//! plane.

use std::collections::HashSet;

use serde_json::{Value, json};

use super::rule::Kind;
use crate::credentials;

const REQUIRED: [&str; 7] =
    ["clusterName", "clusterGroupName", "ncaId", "region", "cloudProvider", "oidcIssuer", "jwks"];
const MAX_NAME_LENGTH: usize = 32;

/// Returns the pseudo-kind under which the sandbox's simulated operators see each registration. No cluster serves this
/// kind.
pub(super) fn kind() -> Kind {
    Kind { api_version: "stand-in/v1".into(), kind: "NvcfRegistration".into() }
}

/// An HTTP request to the mock.
pub(super) struct MockRequest<'a> {
    pub method: &'a str,
    pub host: &'a str,
    pub path: &'a str,
    pub token: Option<&'a str>,
    pub body: Value,
}

struct Registration {
    account: String,
    id: String,
    name: Value,
    region: Value,
    /// The public keys for the cluster's ServiceAccount tokens.
    keys: Value,
}

impl Registration {
    fn listed(&self) -> Value {
        let group = format!("group-{}", self.id);
        json!({"clusterName": self.name, "clusterId": self.id, "clusterGroupId": group, "region": self.region})
    }
}

pub(super) struct Api {
    tokens: HashSet<String>,
    registrations: Vec<Registration>,
    /// Receives all the registrations after each request.
    report: Box<dyn Fn(Vec<Value>) + Send>,
}

/// An HTTP status and a JSON body.
type MockResponse = (u16, Value);

fn error_response(status: u16, detail: &str) -> MockResponse {
    (status, json!({"detail": detail}))
}

impl Api {
    pub fn new(report: impl Fn(Vec<Value>) + Send + 'static) -> Api {
        Api { tokens: HashSet::new(), registrations: Vec::new(), report: Box::new(report) }
    }

    pub fn answer(&mut self, request: &MockRequest<'_>) -> MockResponse {
        let answer = self.route(request).unwrap_or_else(|error| error);
        let Kind { api_version, kind } = kind();
        let object = |it: &Registration| json!({"apiVersion": api_version, "kind": kind, "metadata": {"uid": it.id}, "keys": it.keys});
        (self.report)(self.registrations.iter().map(object).collect());
        answer
    }

    fn route(&mut self, request: &MockRequest<'_>) -> Result<MockResponse, MockResponse> {
        let (service, path) =
            (request.host.split('.').next().unwrap_or_default(), Vec::from_iter(request.path.split('/')));
        match (service, request.method, &path[..]) {
            ("api-keys", "POST", ["v1", "admin", "keys"]) => {
                let token = random()?;
                self.tokens.insert(token.clone());
                Ok((200, json!({"value": token, "expires_at": "9999-01-01T00:00:00Z"})))
            }
            ("sis", ..) if request.token.is_none_or(|token| !self.tokens.contains(token)) => {
                Err(error_response(401, "no valid token"))
            }
            ("sis", "GET", ["v1", "accounts", account, "clusters"]) => Ok((
                200,
                self.registrations.iter().filter(|it| it.account == *account).map(Registration::listed).collect(),
            )),
            ("sis", "POST", ["v1", "accounts", account, "clusters"]) => self.register(account, &request.body),
            ("sis", "GET", ["v1", "accounts", _, "clusters", id]) => {
                Ok((200, self.registrations[self.position(id)?].listed()))
            }
            ("sis", "DELETE", ["v1", "accounts", _, "clusters", id]) => {
                self.registrations.remove(self.position(id)?);
                Ok((200, json!({})))
            }
            ("sis", "PUT", ["v1", "nvca", "clusters", id, "jwks"]) => {
                let position = self.position(id)?;
                self.registrations[position].keys = self.unused_keys(&request.body, id)?;
                Ok((200, json!({})))
            }
            _ => Err(error_response(404, "no route")),
        }
    }

    fn position(&self, id: &str) -> Result<usize, MockResponse> {
        self.registrations.iter().position(|it| it.id == id).ok_or_else(|| error_response(404, "no such cluster"))
    }

    /// Returns the keys in the request, unless they are invalid or a cluster other than `id` has registered them.
    fn unused_keys(&self, body: &Value, id: &str) -> Result<Value, MockResponse> {
        let set = body["jwks"].as_str().and_then(|text| serde_json::from_str::<Value>(text).ok()).unwrap_or_default();
        match &set["keys"] {
            Value::Array(keys) if keys.is_empty() => Err(error_response(400, "jwks holds no keys")),
            keys if !keys.is_array() => Err(error_response(400, "jwks must be a key set, as a string")),
            keys if self.registrations.iter().any(|it| it.keys == *keys && it.id != id) => {
                Err(error_response(409, "another cluster has these keys"))
            }
            keys => Ok(keys.clone()),
        }
    }

    fn register(&mut self, account: &str, body: &Value) -> Result<MockResponse, MockResponse> {
        if let Some(field) = REQUIRED.into_iter().find(|field| body[field].as_str().is_none_or(str::is_empty)) {
            return Err(error_response(400, &format!("{field} is missing")));
        }
        let (name, region) = (body["clusterName"].clone(), body["region"].clone());
        if name.as_str().is_some_and(|name| name.len() > MAX_NAME_LENGTH) {
            return Err(error_response(400, "clusterName is too long"));
        }
        if self.registrations.iter().any(|it| it.account == account && it.name == name) {
            return Err(error_response(400, "a cluster of this name already exists"));
        }
        let keys = self.unused_keys(body, "")?;
        let registration = Registration { account: account.to_owned(), id: random()?, name, region, keys };
        let answer = (200, registration.listed());
        self.registrations.push(registration);
        Ok(answer)
    }
}

fn random() -> Result<String, MockResponse> {
    credentials::token().map_err(|error| error_response(500, &error.to_string()))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn registration_needs_the_right_host_a_token_an_unused_name_and_unused_keys() {
        let mut api = Api::new(|_| {});
        let mut post = |host, path, token, body| api.answer(&MockRequest { method: "POST", host, path, token, body });
        assert_eq!(post("sis.d", "v1/admin/keys", None, json!({})).0, 401);
        let token = post("api-keys.d", "v1/admin/keys", None, json!({})).1["value"].clone();
        let mut register = |host, token, name: &str, key: &str| {
            let mut body = Value::from_iter(REQUIRED.map(|field| (field, name)));
            body["jwks"] = json!({"keys": [key]}).to_string().into();
            post(host, "v1/accounts/a/clusters", token, body).0
        };
        let (ours, tries) = (token.as_str(), [("one", "k1"), ("one", "k2"), ("two", "k1"), ("two", "k2")]);
        assert_eq!([register("api.d", ours, "one", "k1"), register("sis.d", Some("other"), "one", "k1")], [404, 401]);
        assert_eq!(tries.map(|(name, key)| register("sis.d", ours, name, key)), [200, 400, 409, 200]);
    }
}
