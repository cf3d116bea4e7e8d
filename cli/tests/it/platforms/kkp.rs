//! Tests of the `kkp` module, which installs the Kubermatic Kubernetes Platform (KKP) with Argo CD.

use serde_json::{Value, json};

use super::{Example, names};
use crate::types::decoded;

/// The objects that a destroy leaves: those that Argo CD and KKP's installer created, and the CRDs that Argo CD's chart
/// keeps.
pub const KEPT_AFTER_DESTROY: [&str; 9] = [
    "argoproj.io",
    "cert-manager.io",
    "nginx-ingress-controller",
    "kubermatic.k8c.io",
    "Namespace /kubermatic",
    "kubermatic/default",
    "kubermatic/kube-root-ca.crt",
    "stand-in-",
    "nodeport-proxy",
];

#[test]
fn kkp_gives_each_seed_its_own_kubeconfig_and_dns_records() {
    let example = Example::start("kkp");
    let (project, hub) = (&example.project, example.project.cluster("hub"));
    let shown = example.converge() + &project.stored_text();
    for (seed, cluster) in [("kubermatic", "hub"), ("west", "west")] {
        let secret = hub.get("v1", "Secret", Some("kubermatic"), &format!("kubeconfig-{seed}")).unwrap();
        let kubeconfig = decoded(&secret["data"]["kubeconfig"]);
        let token = serde_json::from_str::<Value>(&kubeconfig).unwrap()["users"][0]["user"]["token"].take();
        assert!(
            !shown.contains(token.as_str().unwrap()) && !shown.contains(secret["data"]["kubeconfig"].as_str().unwrap())
        );
        project.write("../seed", &kubeconfig);
        let asked = project.program("helm", "get values kkp-argo-apps --kubeconfig ../seed --output json").run();
        assert_eq!(asked.assert_success().json()["seed"], seed);
        let applications = names(project.cluster(cluster).list("argoproj.io/v1alpha1", "Application", None));
        assert_eq!(applications.contains(&"dex".to_owned()), cluster == "hub");
    }

    let address = |cluster, namespace, name| {
        let service = project.cluster(cluster).get("v1", "Service", Some(namespace), name).unwrap();
        service["status"]["loadBalancer"]["ingress"][0]["hostname"].clone()
    };
    let nginx = "nginx-ingress-controller";
    let records = example.output("records");
    for (name, target) in [
        ("kkp.example.com", address("hub", nginx, nginx)),
        ("*.west.kkp.example.com", address("west", nginx, nginx)),
        ("grafana-user.self.seed.kkp.example.com", address("hub", nginx, nginx)),
        ("*.west.seed.kkp.example.com", address("west", "kubermatic", "nodeport-proxy")),
    ] {
        let record = json!({"dnsName": name, "targets": [target], "recordType": "CNAME"});
        assert!(records.as_array().unwrap().contains(&record), "{record} is not in {records:#}");
    }
    assert_eq!(records.as_array().unwrap().len(), 9);

    let destroyed = example.destroy(&KEPT_AFTER_DESTROY);
    assert!(
        destroyed.contains("what Argo CD has installed stays") && destroyed.contains("KKP has no uninstaller"),
        "{destroyed}"
    );
}

/// The test passes the sandbox as an ordinary kubeconfig, so that egs really runs git and the example's installer.
#[test]
fn changing_the_version_upgrades_after_checking_the_git_tag_and_installer() {
    let example = Example::start("kkp");
    let (project, hub) = (&example.project, example.project.cluster("hub"));
    example.with(|with| {
        (with["repo_url"], with["dns"]) = (json!(project.path("")), json!("external-dns"));
        with["seeds"].as_object_mut().unwrap().remove("west");
    });
    let metadata =
        json!({"name": "dnsendpoints.externaldns.k8s.io", "annotations": {"api-approved.kubernetes.io": "unapproved"}});
    let names = json!({"kind": "DNSEndpoint", "plural": "dnsendpoints"});
    let schema = json!({"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": true}});
    let versions = json!([{"name": "v1alpha1", "served": true, "storage": true, "schema": schema}]);
    let spec = json!({"group": "externaldns.k8s.io", "scope": "Namespaced", "names": names, "versions": versions});
    hub.apply(json!({"apiVersion": "apiextensions.k8s.io/v1", "kind": "CustomResourceDefinition", "metadata": metadata, "spec": spec}));
    let kubeconfig = project.sandbox_kubeconfig();
    let egs = |command: &str, version: &str| {
        project.egs(&format!("{command} --var version={version}")).env("KUBECONFIG", &kubeconfig).run()
    };
    project.branch_off();
    egs("plan", "v2.29.7").assert_failure().assert_stderr("the repository has no tag dev-kkp-v2.29.7");
    for version in ["v2.29.7", "v2.30.0", "v2.31.0"] {
        project.git(&format!("tag dev-kkp-{version}"));
        project.copy_fixture_to("platforms/kkp/kubermatic-v2.29.7", &format!("kubermatic-{version}"));
    }
    egs("apply --auto-approve", "v2.29.7").assert_success();
    let installed = hub.helm("history kubermatic-operator --namespace kubermatic --output json").run().json();
    assert!(
        installed[0]["description"]
            .as_str()
            .unwrap()
            .ends_with("--skip-charts=cert-manager,nginx-ingress-controller,dex")
    );
    let endpoints = hub.get("externaldns.k8s.io/v1alpha1", "DNSEndpoint", Some("kubermatic"), "kkp").unwrap();
    assert_eq!(endpoints["spec"]["endpoints"].as_array().unwrap().len(), 5);

    let actions =
        |version| crate::support::Plan { json: egs("plan --format json", version).assert_success().json() }.actions();
    assert_eq!(actions("v2.29.7"), [""; 0]);
    assert_eq!(actions("v2.30.0"), ["update kkp/apps[kubermatic]", "update kkp/installer"]);
    egs("plan", "v2.31.0").assert_failure().assert_stderr("KKP v2.29.7 cannot skip a minor version to v2.31.0");
    egs("apply --auto-approve", "v2.30.0").assert_success();
    project.write("values.yaml", "changed: true");
    assert_eq!(actions("v2.30.0"), ["update kkp/installer"]);
    example.with(|with| with["installer"] = json!("./kubermatic-v2.29.7"));
    hub.helm("install theirs ../charts/cert-manager --set crds.enabled=false").run().assert_success();
    egs("plan", "v2.29.7").assert_failure().assert_stderr("has cert-manager as a Helm release");
    egs("plan", "v2.30.0").assert_failure().assert_stderr("the installer says: Kubermatic Stand-in Installer v2.29.7");
}

#[test]
fn the_ingress_comes_from_the_installer_if_argo_cd_does_not_manage_it() {
    let project = super::copy("kkp", crate::support::Project::new());
    let graph = || project.egs("graph --format dot").run().assert_success().stdout;
    let waits_for_the_installer = || {
        let graph = graph();
        let node = |address: &str| {
            let line = graph.lines().find(|line| line.contains(&format!("label=\"{address}\\n"))).unwrap();
            line.split_whitespace().next().unwrap()
        };
        let edge = format!("{} -> {}", node("kkp/installer"), node("kkp/ingress[kubermatic]"));
        graph.lines().any(|line| line.trim().split([';', '[']).next().unwrap().trim() == edge)
    };
    assert!(!waits_for_the_installer() && graph().contains("first-ingress"));
    super::with(&project, |with| with["apps"] = json!({"nginx": {"enable": false}}));
    assert!(waits_for_the_installer() && !graph().contains("first-ingress"), "{}", graph());
}

#[test]
fn kkp_creates_what_the_guide_keeps_in_git_and_reports_sick_applications_and_seeds() {
    let example = Example::start("kkp");
    let (project, hub, west) = (&example.project, example.project.cluster("hub"), example.project.cluster("west"));
    let on = json!({"enable": true, "autoSync": true});
    example.with(|with| {
        (with["acme"], with["ca_bundle"]) = (json!({"email": "ops@example.com"}), json!("a CA"));
        with["storage_class"] = json!({"provisioner": "a.invalid"});
        with["seeds"]["west"]["storage_class"] = json!({"provisioner": "b.invalid"});
        with["apps"] = json!({"iapSeedMla": on, "alloy": on, "loki": {"enable": true}, "velero": {"enable": true, "autoSync": false}});
        with["seeds"]["west"]["apps"] = json!({"userMla": {"enable": true, "cortx": on, "consul": {"enable": true}}});
    });
    project.edit("egs.yaml", |config| config["outputs"]["passwords"] = json!("${{ resources.kkp.argocd_passwords }}"));
    let shown = example.converge() + &project.stored_text();
    for warning in ["no such application: alloy, userMla.cortx;", "when someone syncs them: loki, userMla.consul;"] {
        assert!(shown.replace('\n', ";").contains(warning), "{warning} is not in {shown}");
    }
    for (cluster, provisioner) in [(&hub, "a.invalid"), (&west, "b.invalid")] {
        let class = cluster.get("storage.k8s.io/v1", "StorageClass", None, "kubermatic-fast").unwrap();
        let issuer = cluster.get("cert-manager.io/v1", "ClusterIssuer", None, "letsencrypt-prod").unwrap();
        assert_eq!(
            json!([class["provisioner"], issuer["spec"]["acme"]["email"]]),
            json!([provisioner, "ops@example.com"])
        );
    }
    for (cluster, namespace) in [(&hub, "iap"), (&west, "iap"), (&west, "mla")] {
        let secret = cluster.get("v1", "Secret", Some(namespace), "letsencrypt-staging-ca-cert").unwrap();
        assert_eq!(decoded(&secret["data"]["ca.crt"]), "a CA");
    }
    assert_eq!(
        hub.get("v1", "ConfigMap", Some("kubermatic"), "custom-ca-bundle").unwrap()["data"]["ca-bundle.pem"],
        "a CA"
    );
    let secret = west.get("v1", "Secret", Some("argocd"), "argocd-initial-admin-secret").unwrap();
    let password = decoded(&secret["data"]["password"]);
    assert_eq!(example.output("passwords --reveal")["west"], password);
    assert!(!shown.contains(&password));

    project.egs("status --sandbox").run().assert_success();
    let dex = hub.get("argoproj.io/v1alpha1", "Application", Some("argocd"), "dex").unwrap();
    hub.edit("argocd", &dex, json!({"status": {"health": {"status": "Degraded"}}}));
    let seed = hub.get("kubermatic.k8c.io/v1", "Seed", Some("kubermatic"), "west").unwrap();
    hub.edit_status(&seed, json!({"phase": "Invalid"}));
    project
        .egs("status --sandbox")
        .run()
        .assert_failure()
        .assert_stdout("Degraded")
        .assert_stdout("its phase is Invalid");
}

#[test]
fn an_application_that_does_not_sync_fails_the_apply_after_the_seed_exists() {
    let example = Example::start("kkp");
    let (project, hub) = (&example.project, example.project.cluster("hub"));
    example.with(|with| _ = with["seeds"].as_object_mut().unwrap().remove("west"));
    example.converge();
    let dex = hub.get("argoproj.io/v1alpha1", "Application", Some("argocd"), "dex").unwrap();
    hub.edit("argocd", &dex, json!({"status": {"sync": {"status": "OutOfSync"}}}));
    project.edit("egs.yaml", |config| config["resources"]["kkp"]["timeout"] = json!("8s"));
    example.with(|with| with["seeds"]["kubermatic"]["spec"]["location"] = json!("Bremen"));
    let failed = project.egs("apply --auto-approve --sandbox").run().assert_failure();
    failed.assert_stderr("kkp/synced[kubermatic]").assert_stderr("OutOfSync");
    assert_eq!(
        hub.get("kubermatic.k8c.io/v1", "Seed", Some("kubermatic"), "kubermatic").unwrap()["spec"]["location"],
        "Bremen"
    );
    example.with(|with| with["wait_for_apps"] = json!(false));
    project.apply();
}

#[test]
fn the_community_edition_is_refused_a_second_seed() {
    let example = Example::start("kkp");
    let project = &example.project;
    example.with(|with| with["check_tag"] = json!(false));
    let plan = |edition: &str| {
        let script = format!("echo Kubermatic {edition} Edition Installer v2.29.7");
        project.write_script("kubermatic-v2.29.7/kubermatic-installer", &script);
        project.egs("plan").env("KUBECONFIG", project.sandbox_kubeconfig()).run()
    };
    plan("Community").assert_failure().assert_stderr("Community Edition allows one seed");
    plan("Enterprise").assert_success();
    example.with(|with| _ = with["seeds"].as_object_mut().unwrap().remove("west"));
    plan("Community").assert_success();
}
