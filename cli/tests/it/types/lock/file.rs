//! Tests of the contents of `egs.lock`. None of them has a cluster.

use super::{Project, Server, empty_cache, is_pinned, manifest, resources, serve};

#[test]
fn unused_pins_are_removed_and_so_is_an_empty_lock_file() {
    let (project, server) = (Project::new(), Server::start(None));
    let line = |name, more| serve(&server, name, "x", more);
    resources(&project, "", &[&line("c", ""), &line("a", ""), &line("b", "")]);
    project.egs("graph").run().assert_success();
    assert!(!project.path("egs.lock").exists());
    project.egs("lock").run().assert_success().assert_stdout("+ manifest").assert_stderr("Commit egs.lock");
    let first = project.read("egs.lock");

    std::fs::remove_file(project.path("egs.lock")).unwrap();
    resources(&project, "", &[&line("a", ""), &line("b", ""), &line("c", "")]);
    project.egs("lock").run().assert_success();
    assert_eq!(project.read("egs.lock"), first);
    project.egs("lock --upgrade").run().assert_success().assert_stdout("Nothing moved").assert_never_shows("Commit");

    resources(&project, "", &[&line("a", ", skip: true"), &line("b", ", when: false")]);
    server.clear();
    empty_cache(&project);
    project.egs("lock --upgrade").run().assert_success().assert_stdout("- manifest");
    assert_eq!(["a", "b", "c"].map(|name| is_pinned(&project, name, "x")), [true, false, false]);

    resources(&project, "", &["ns: {type: namespace}"]);
    for _ in 0..2 {
        project.egs("lock").run().assert_success();
        assert!(!project.path("egs.lock").exists());
    }
}

#[test]
fn stacks_in_one_folder_lock_concurrently_and_upgrade_independently() {
    let (project, server) = (Project::new(), Server::start(None));
    let line = serve(&server, "a", "first", "").replace("$NAME", "web");
    for stack in 0..6 {
        let config = format!("version: 1\nname: s{stack}\nclusters: {{hub: {{}}}}\nresources:\n  {line}");
        project.write(&format!("{stack}.yaml"), &config);
    }
    let runs: Vec<_> = (0..6).map(|stack| project.egs(&format!("lock -f {stack}.yaml")).spawn()).collect();
    runs.into_iter().for_each(|run| _ = run.finish().assert_success());
    assert_eq!(project.read("egs.lock").matches("digest:").count(), 6);

    serve(&server, "a", "second", "");
    project.egs("lock --upgrade -f 0.yaml").run().assert_success();
    project.egs("lock -f 1.yaml").run().assert_success().assert_stdout("Nothing moved: stack s1 has 1 pin");
    assert!(is_pinned(&project, "a", "first") && is_pinned(&project, "a", "second"));
}

#[test]
fn neither_a_login_nor_a_token_in_a_url_is_kept_or_shown() {
    let (project, server) = (Project::new(), Server::start(Some("someone:planted-password")));
    server.put("/a.yaml", manifest("a", "x"));
    let url = format!("http://someone:planted-password@{}/a.yaml?t=planted-token", server.address);
    resources(&project, "", &[&format!("a: {{type: manifest, url: '{url}'}}")]);
    project.egs("lock").run().assert_success().assert_never_shows("planted");
    let lock = project.read("egs.lock");
    assert!(is_pinned(&project, "a", "x") && !lock.contains("planted") && !lock.contains("someone"), "{lock}");

    let chart = format!("a: {{type: chart, chart: 'http://{}/a.tgz?token=planted-token'}}", server.address);
    resources(&project, "", &[&chart]);
    project.egs("lock").run().assert_failure().assert_stderr("401").assert_never_shows("planted");
}

#[test]
fn nothing_is_pinned_if_one_download_is_not_a_manifest() {
    let (project, server) = (Project::new(), Server::start(None));
    resources(&project, "", &[&serve(&server, "a", "x", ""), &serve(&server, "b", "x", "")]);
    server.put("/b.yaml", "<html>Please sign in</html>");
    project.egs("lock").run().assert_failure().assert_stderr("holds no objects").assert_stderr("egs.yaml:7");
    assert!(!project.path("egs.lock").exists());
}

#[test]
fn a_damaged_or_newer_file_is_refused_at_its_line_and_left_alone() {
    let project = Project::new();
    project.config("");
    project.copy_fixture("lock/v1");
    project.egs("lock").run().assert_success();
    let sample = project.read("egs.lock");
    for (text, place, advice) in [
        (sample.replace("  \"staging", "<<<<<<< HEAD\n  \"staging"), "egs.lock:25", "keep one side"),
        (sample.replace("version: 1\n", "version: 2\n"), "egs.lock:2", "upgrade egs"),
        (sample.replacen("sha256:", "md5:", 1), "egs.lock:9", "restore the file"),
    ] {
        project.write("egs.lock", &text);
        for command in ["validate", "plan", "lock --upgrade"] {
            project.egs(command).run().assert_failure().assert_stderr(place).assert_stderr(advice);
        }
        project.egs("destroy --auto-approve").run().assert_success().assert_never_shows("egs.lock");
        assert_eq!(project.read("egs.lock"), text);
    }
}
