//! Checks that egs connects wherever kubectl does, and in the same way. Both programs get the same kubeconfig and
//! environment, and reach a real API server through a front end that records who they claim to be.

mod kubeconfigs;
mod logins;
mod proxies;

use std::sync::{Arc, Mutex};

use base64::prelude::{BASE64_STANDARD, Engine};
use rcgen::{BasicConstraints, CertificateParams, DnType, IsCa, Issuer, KeyPair};
use serde_json::{Value, json};

pub use self::proxies::tunnel;
use crate::support::{Handshake, Mock, Outcome, Project, TestTool};

/// The path under which the front end also serves the API, as Rancher does.
const PREFIX: &str = "/k8s/clusters/c-1";

/// How a client has identified itself: its TLS handshake, and its headers for authentication and impersonation.
#[derive(Clone, Debug, PartialEq)]
struct Login {
    handshake: Handshake,
    headers: Vec<String>,
}

struct FrontEnd {
    project: Project,
    server: Mock,
    /// The CA and the server's certificate, in PEM format. The certificate is for 127.0.0.1 and `api.corp.invalid`.
    ca: String,
    certificate: String,
    latest: Arc<Mutex<Option<Login>>>,
}

impl FrontEnd {
    /// Starts a front end that accepts any login.
    fn start(uses_tls: bool) -> FrontEnd {
        let (ca_key, key) = (KeyPair::generate().unwrap(), KeyPair::generate().unwrap());
        let mut ca = CertificateParams::default();
        ca.distinguished_name.push(DnType::CommonName, "test CA");
        ca.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
        let ca_pem = ca.self_signed(&ca_key).unwrap().pem();
        let names = CertificateParams::new(["127.0.0.1".to_owned(), "api.corp.invalid".to_owned()]).unwrap();
        let certificate = names.signed_by(&key, &Issuer::new(ca, ca_key)).unwrap();

        let (mut project, latest) = (Project::on_shared_clusters(), Arc::new(Mutex::new(None)));
        let (upstream, recorded) = (project.cluster("hub").client(), latest.clone());
        let server = Mock::start(uses_tls.then_some((&certificate, &key)), move |mut request| {
            let is_login = |name: &str| name == "authorization" || name.starts_with("impersonate-");
            let all = request.headers().iter().filter(|(name, _)| is_login(name.as_str()));
            let mut headers = Vec::from_iter(all.map(|(name, value)| format!("{name}: {}", value.to_str().unwrap())));
            headers.sort();
            *recorded.lock().unwrap() = Some(Login { handshake: request.extensions_mut().remove().unwrap(), headers });
            let path = request.uri().path_and_query().unwrap().as_str().trim_start_matches(PREFIX);
            let forwarded = http::Request::get(path).header("accept", "application/json").body(Default::default());
            Mock::forward(&upstream, forwarded.unwrap())
        });
        project.set_env("KUBECONFIG", project.path("kubeconfig"));
        project.config("resources: {version: {type: lookup, cluster: hub, path: /version}}");
        FrontEnd { project, server, ca: ca_pem, certificate: certificate.pem(), latest }
    }

    /// Returns a kubeconfig that works, with `cluster` and `user` merged into its entries.
    fn kubeconfig(&self, cluster: Value, user: Value) -> Value {
        let server = format!("https://{}", self.server.address);
        let usual = json!({"server": server, "certificate-authority-data": BASE64_STANDARD.encode(&self.ca)});
        let cluster = egs_engine::Value::from(usual).merged(&cluster.into()).reveal();
        json!({
            "apiVersion": "v1", "kind": "Config",
            "clusters": [{"name": "hub", "cluster": cluster}],
            "users": [{"name": "me", "user": user}],
            "contexts": [{"name": "hub", "context": {"cluster": "hub", "user": "me"}}],
        })
    }

    /// Runs kubectl and then egs, and asserts that both log in alike or that both fail. Returns the login, if there is
    /// one, and egs's output.
    #[track_caller]
    fn compare(&self, kubeconfig: impl ToString, variables: &[(&str, &str)]) -> (Option<Login>, Outcome) {
        let kubeconfig = kubeconfig.to_string();
        self.project.write("kubeconfig", &kubeconfig);
        let kubectl = self.project.program(TestTool::Kubectl.path(), "get --raw /version --context hub");
        let [(expected, theirs), (actual, ours)] = [kubectl, self.project.egs("plan")].map(|program| {
            let outcome = variables.iter().fold(program, |program, (name, value)| program.env(name, value)).run();
            (self.latest.lock().unwrap().take().filter(|_| outcome.code == Some(0)), outcome)
        });
        assert_eq!(actual, expected, "{kubeconfig}\n{variables:?}\nkubectl: {}\negs: {}", theirs.stderr, ours.stderr);
        (actual, ours)
    }

    #[track_caller]
    fn assert_both_connect(&self, kubeconfig: impl ToString, variables: &[(&str, &str)]) -> Login {
        let (login, outcome) = self.compare(kubeconfig, variables);
        login.unwrap_or_else(|| panic!("neither connects: {}", outcome.stderr))
    }

    #[track_caller]
    fn assert_both_fail(&self, kubeconfig: impl ToString, variables: &[(&str, &str)]) -> Outcome {
        self.compare(kubeconfig, variables).1.assert_failure()
    }
}

fn token() -> Value {
    json!({"token": "the-token"})
}
