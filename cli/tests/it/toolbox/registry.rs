//! Tests `egs images --push` against Debian's docker-registry, with password authentication.

use std::net::{TcpListener, TcpStream};

use base64::Engine as _;
use base64::engine::general_purpose::STANDARD;
use serde_json::json;

use super::deployment;
use crate::support::{Project, Running, eventually};
use crate::types::resources;
use crate::types::server::{Server, digest};

const PASSWORD: &str = "mirror-password";
const HTPASSWD: &str = "ci:$2b$04$QNN/ac8zLi29MblfWtJUQO0Wwje2bccm2eVSCQSFo/lZDJazBIAFy\n";
const INDEX: &str = "application/vnd.oci.image.index.v1+json";
const MANIFEST: &str = "application/vnd.oci.image.manifest.v1+json";

fn registry(project: &Project) -> (String, Running) {
    let address = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().to_string();
    project.write("htpasswd", HTPASSWD);
    let settings = json!({
        "version": "0.1", "storage": {"filesystem": {"rootdirectory": project.path("blobs")}}, "http": {"addr": address},
        "auth": {"htpasswd": {"realm": "test", "path": project.path("htpasswd")}},
    });
    project.write("registry.yaml", &settings.to_string());
    let running = project.program("docker-registry", "serve registry.yaml").spawn();
    eventually("the registry listens", || TcpStream::connect(&address).is_ok());
    (address, running)
}

/// Publishes an image for two platforms, and returns the digests of its index and of a layer.
pub fn publish(server: &Server, repository: &str, content: &str) -> [String; 2] {
    let store = |kind: &str, media_type: &str, bytes: Vec<u8>| {
        let descriptor = json!({"mediaType": media_type, "digest": digest(&bytes), "size": bytes.len()});
        server.put(&format!("/v2/{repository}/{kind}/{}", digest(&bytes)), bytes);
        descriptor
    };
    let layer = store("blobs", "application/vnd.oci.image.layer.v1.tar", content.repeat(500_000).into());
    let manifests = ["amd64", "arm64"].map(|architecture| {
        let platform = json!({"architecture": architecture, "os": "linux"});
        let config = store("blobs", "application/vnd.oci.image.config.v1+json", platform.to_string().into());
        let manifest = json!({"schemaVersion": 2, "mediaType": MANIFEST, "config": config, "layers": [layer]});
        let mut descriptor = store("manifests", MANIFEST, format!("{manifest:#}").into());
        descriptor["platform"] = platform;
        descriptor
    });
    let index = format!("{:#}\n", json!({"schemaVersion": 2, "mediaType": INDEX, "manifests": manifests}));
    server.put(&format!("/v2/{repository}/manifests/1"), index.clone());
    [store("manifests", INDEX, index.into()), layer].map(|it| it["digest"].as_str().unwrap().to_owned())
}

#[test]
#[ignore = "needs docker-registry and curl; .ci/run installs them, and runs it"]
fn system_images_are_copied_whole_to_a_registry_with_a_password() {
    let (project, source) = (Project::new(), Server::start(Some("reader:source-password")));
    let (mirror, _running) = registry(&project);
    let ([index, layer], [pinned, _]) = (publish(&source, "team/web", "newest"), publish(&source, "pinned", "pinned"));
    let use_images = |images: &[String]| {
        let containers = json!({"containers": Vec::from_iter(images.iter().map(|image| json!({"image": image})))});
        resources(
            &project,
            "",
            &[&format!("web: {{type: manifest, objects: [{}]}}", deployment("web", &containers.to_string()))],
        );
    };
    let log_in = |host: &str, login: &str| {
        project.write(
            "../home/.docker/config.json",
            &json!({"auths": {host: {"auth": STANDARD.encode(login)}}}).to_string(),
        );
    };
    let push = |folder: &str, password: &str| {
        let outcome = project
            .egs(&format!("images --push {mirror}/{folder} --username ci --password-stdin"))
            .stdin(&format!("{password}\n"))
            .run();
        outcome.assert_never_shows(password).assert_never_shows("source-password")
    };
    let served = |path: &str| {
        let arguments =
            format!("--fail --silent --user ci:{PASSWORD} --header 'Accept: {INDEX}' http://{mirror}/v2/{path}");
        digest(project.program("curl", &arguments).run().assert_success().stdout.as_bytes())
    };

    use_images(&["team/web:1", &format!("pinned@{pinned}"), "lost:1"].map(|name| format!("{}/{name}", source.address)));
    push("egs", PASSWORD).assert_failure().assert_stderr("its registry: it refuses the login");
    log_in(&source.address, "reader:source-password");
    push("egs", "a-wrong-password").assert_failure().assert_stderr("the mirror: ").assert_stderr("has 0 of 3");
    push("egs", PASSWORD)
        .assert_failure()
        .assert_stdout(&format!("copied   {mirror}/egs/team/web:1"))
        .assert_stderr("/lost:1: its registry");
    assert_eq!(served("egs/team/web/manifests/1"), index);
    assert_eq!(served(&format!("egs/team/web/blobs/{layer}")), layer);
    assert_eq!(served(&format!("egs/pinned/manifests/{pinned}")), pinned);
    push("egs", PASSWORD).assert_stdout("present  ").assert_never_shows("copied");

    // Pushing `NAME:TAG@DIGEST` must not move the tag away from another image.
    let [older, _] = publish(&source, "team/web", "older");
    use_images(&[format!("{}/team/web:1@{older}", source.address)]);
    push("egs", PASSWORD).assert_success();
    assert_eq!(["1", &older].map(|it| served(&format!("egs/team/web/manifests/{it}"))), [index.clone(), older]);

    // Copy from the real registry too, with both logins read from Docker's config.
    log_in(&mirror, &format!("ci:{PASSWORD}"));
    use_images(&[format!("{mirror}/egs/team/web:1")]);
    project.egs(&format!("images --push {mirror}/second")).run().assert_success();
    assert_eq!(served("second/egs/team/web/manifests/1"), index);
}
