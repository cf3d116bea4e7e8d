//! Installs, upgrades and destroys a stack on two clusters, under random kills and under random network faults.
//!
//! `EGS_TEST_KILLS` and `EGS_TEST_FAULTY` set how many applies each test makes.

use std::collections::BTreeMap;
use std::io::Write;
use std::sync::Mutex;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::{Duration, Instant};

use rustix::process::Signal;

use super::{GADGET_CRD, gadget_crd, gadget_yaml, hook};
use crate::support::{Fault, HelmMajor, Project};
use crate::truth::{WEB, chart};

const CONFIG: &str = "
vars: {round: 1}
resources:
  app: {type: chart, cluster: hub, namespace: $NAME, chart: ./chart, values: {round: '${{ vars.round }}', \
      image: 'web:${{ vars.round }}'}}
  gadget: {type: manifest, cluster: hub, namespace: $NAME, objects: [GADGET]}
  issued: {type: lookup, cluster: hub, needs: [app], api_version: v1, kind: Secret, namespace: $NAME, name: issued}
  pull: {type: pull_secret, cluster: west, namespaces: [$NAME], registry: r.invalid, username: ci, \
      password: 'round-${{ vars.round }}-password'}
  agent: {type: chart, cluster: west, namespace: $NAME, chart: ./agent, values: {round: '${{ vars.round }}', \
      token: '${{ resources.issued.data.token }}'}}";
/// A ConfigMap that is named after the round, so that each round deletes the previous one.
const ROUND_CONFIG_MAP: &str = "{apiVersion: v1, kind: ConfigMap, metadata: {name: round-{{ .Values.round }}}}";
const MAX_THREADS: usize = 3;

fn stack(number: usize) -> Project {
    let project = Project::on_shared_clusters();
    project.use_helm(if number.is_multiple_of(2) { HelmMajor::Three } else { HelmMajor::Four });
    let issued = "{apiVersion: v1, kind: Secret, metadata: {name: issued}, stringData: {token: an-issued-token}}";
    let before = hook("before", "'pre-install,pre-upgrade', helm.sh/hook-delete-policy: hook-succeeded", "hook");
    chart(&project, &[WEB, ROUND_CONFIG_MAP, issued, &before, &hook("after", "post-install", "hook")]);
    project.write("chart/crds/gadgets.yaml", GADGET_CRD);
    project.write("agent/Chart.yaml", "apiVersion: v2\nname: agent\nversion: 1.0.0\n");
    let token = "{apiVersion: v1, kind: Secret, metadata: {name: token}, stringData: {token: {{ .Values.token }}}}";
    project.write("agent/templates/all.yaml", &[WEB, ROUND_CONFIG_MAP, token].join("\n---\n"));
    project.config(&CONFIG.replace("GADGET", &gadget_yaml("name: 'round-${{ vars.round }}'")));
    project
}

fn names(project: &Project, cluster: &str, api_version: &str, kind: &str) -> String {
    let all = project.cluster(cluster).list(api_version, kind, Some(project.name()));
    let names = all.iter().map(|object| object["metadata"]["name"].as_str().unwrap());
    Vec::from_iter(names.filter(|name| !name.starts_with("sh.helm.") && *name != "kube-root-ca.crt")).join(" ")
}

/// Returns the status of each release's latest revision.
fn statuses(project: &Project) -> Vec<String> {
    let newest = |cluster| {
        let records = project.cluster(cluster).list("v1", "Secret", Some(project.name()));
        let label =
            |record: &serde_json::Value, name: &str| Some(record["metadata"]["labels"][name].as_str()?.to_owned());
        records
            .iter()
            .filter_map(|it| Some((label(it, "version")?.parse::<u32>().unwrap(), label(it, "status")?)))
            .max()
    };
    ["hub", "west"].into_iter().filter_map(newest).map(|(_, status)| status).collect()
}

/// Applies once, and asserts that the clusters hold exactly what the config asks for.
fn assert_converges(project: &Project, round: u32) {
    project.apply_with(&format!("--var round={round}"));
    project.plan_with(&format!("--var round={round}")).assert_empty();
    assert_eq!(statuses(project), ["deployed"; 2]);
    let (gadgets, current) = (format!("{}.example.com/v1", project.name()), format!("round-{round}"));
    let found = [
        names(project, "hub", "v1", "ConfigMap"),
        names(project, "west", "v1", "ConfigMap"),
        names(project, "hub", &gadgets, "Gadget"),
        names(project, "hub", "batch/v1", "Job"),
        names(project, "west", "v1", "Secret"),
    ];
    assert_eq!(found, [&current, &current, &current, "after", "pull token"]);
    let web = crate::truth::web(project);
    assert_eq!(web["spec"]["template"]["spec"]["containers"][0]["image"], format!("web:{round}"));
}

fn assert_is_destroyed(project: &Project) {
    project.destroy();
    for cluster in ["hub", "west"].map(|name| project.cluster(name)) {
        assert!(cluster.get("v1", "Namespace", None, project.name()).is_none());
        assert!(cluster.get("v1", "Secret", Some("kube-system"), &format!("egs-stack-{}", project.name())).is_none());
    }
    assert!(gadget_crd(project).is_none());
}

/// Runs `lifecycle` on parallel threads until it has counted as many applies as the environment variable asks for.
/// Returns that count.
fn run_lifecycles(variable: &str, default: usize, lifecycle: impl Fn(usize, &AtomicUsize) + Sync) -> usize {
    let wanted = std::env::var(variable).map_or(default, |count| count.parse().unwrap());
    let (applies, started) = (AtomicUsize::new(0), AtomicUsize::new(0));
    std::thread::scope(|scope| {
        for _ in 0..MAX_THREADS.min(wanted.div_ceil(2)) {
            scope.spawn(|| {
                while applies.load(Ordering::SeqCst) < wanted {
                    lifecycle(started.fetch_add(1, Ordering::SeqCst), &applies);
                }
            });
        }
    });
    applies.into_inner()
}

#[test]
fn applies_that_are_killed_at_random_instants_converge_on_the_next_run() {
    // The expected duration of each command, within which the kill falls. It shrinks when a command finishes before its
    // kill, and otherwise grows.
    let spans = Mutex::new([Duration::from_secs(8); 3]);
    let left = Mutex::new(BTreeMap::<String, usize>::new());
    let kills = run_lifecycles("EGS_TEST_KILLS", 4, |number, kills| {
        let project = stack(number);
        for (phase, command) in ["apply --var round=1", "apply --var round=2", "destroy"].into_iter().enumerate() {
            let (instant, began) = (spans.lock().unwrap()[phase].mul_f64(fastrand::f64()), Instant::now());
            let mut run = project.egs(&format!("{command} --auto-approve")).spawn();
            while began.elapsed() < instant && !run.has_ended() {
                std::thread::sleep(Duration::from_millis(2));
            }
            if !run.has_ended() {
                run.signal(Signal::KILL);
            }
            let outcome = run.finish();
            let mut span = spans.lock().unwrap()[phase];
            if outcome.code.is_some() {
                span = began.elapsed();
                outcome.assert_success();
            } else {
                span = span.mul_f64(1.03);
                kills.fetch_add((phase < 2).into(), Ordering::SeqCst);
                let unfinished = statuses(&project).into_iter().filter(|status| status != "deployed");
                let killed = format!("killed {}", &command[..command.find(' ').unwrap_or(command.len())]);
                unfinished.chain([killed]).for_each(|what| *left.lock().unwrap().entry(what).or_default() += 1);
            }
            spans.lock().unwrap()[phase] = span;
            if phase < 2 { assert_converges(&project, phase as u32 + 1) } else { assert_is_destroyed(&project) }
        }
    });
    writeln!(std::io::stderr(), "all {kills} killed applies converged: {:?}", left.into_inner().unwrap()).unwrap();
}

#[test]
fn applies_converge_through_a_proxy_that_fails_one_request_in_ten() {
    const EXPIRED: &str = r#"{"type":"ERROR","object":{"apiVersion":"v1","kind":"Status","status":"Failure","reason":"Expired","code":410}}"#;
    let totals = Mutex::new([0; 2]);
    let applies = run_lifecycles("EGS_TEST_FAULTY", 4, |number, applies| {
        let mut project = stack(number);
        let proxies = project.behind_proxies();
        for (proxy, seed) in proxies.iter().zip(2 * number as u64..) {
            let mut random = fastrand::Rng::with_seed(seed);
            proxy.rule(move |it| {
                Some(match random.u8(..60) {
                    0 if it.path.contains("watch=true") => Fault::Respond(200, format!("{EXPIRED}\n")),
                    0 | 1 => Fault::LostResponse,
                    2 => Fault::Reset,
                    3 => Fault::Status(429),
                    4 => Fault::Status(500),
                    5 => Fault::Respond(503, "upstream connect error".into()),
                    _ => return None,
                })
            });
        }
        applies.fetch_add(2, Ordering::SeqCst);
        (1..=2).for_each(|round| assert_converges(&project, round));
        assert_is_destroyed(&project);
        for counts in proxies.map(|proxy| proxy.counts()) {
            totals.lock().unwrap().iter_mut().zip(counts).for_each(|(total, count)| *total += count);
        }
    });
    let [requests, faults] = totals.into_inner().unwrap();
    assert!(faults * 15 > requests, "{faults} of {requests}");
    writeln!(std::io::stderr(), "all {applies} applies converged at once, with {faults} of {requests} requests failed")
        .unwrap();
}
