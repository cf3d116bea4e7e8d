//! Tests of the text plan's layout, truncation and escaping.

use egs_engine::Action::{Create, Delete, Replace, Update};
use egs_engine::provider::{EffectKind, FieldChange, ObjectChange};

use crate::review::Review;
use crate::review::sample::{change, created, effect, field, object, review};

fn text(review: &Review, verbose: bool) -> String {
    console::strip_ansi_codes(&super::render(review, verbose)).into_owned()
}

fn updating(objects: Vec<ObjectChange>) -> Review {
    review([change(Update, "db", "hub", objects)])
}

#[track_caller]
fn assert_has(text: &str, part: &str) {
    assert!(text.contains(part), "no `{part}` in\n{text}");
}

#[test]
fn effects_are_listed_above_the_fields_that_cause_them() {
    let by = |editor: &str, field| FieldChange { changed_by: Some(editor.into()), ..field };
    let drifted = |object| ObjectChange { drifted: true, ..object };
    let mut db = change(
        Update,
        "db",
        "hub",
        vec![
            drifted(object(Update, "Deployment", "db", vec![by("kubectl-edit", field("image", &["-db:1", "+db:2"]))])),
            drifted(object(
                Update,
                "ConfigMap",
                "db",
                vec![by("ops", field("data.a", &["-x"])), field("data.conf", &["@", " keep", "-old", "+new"])],
            )),
            drifted(created("Service", "db", 1)),
            ObjectChange {
                holds_data: true,
                note: Some("its class cannot change".into()),
                ..object(Replace, "PersistentVolumeClaim", "db", vec![field("spec.class", &["+fast"])])
            },
        ],
    );
    db.effects = vec![
        effect(EffectKind::Restart, "Deployment", "db", ""),
        effect(EffectKind::Access, "Role", "db", "may delete secrets"),
    ];
    let expected = "\
Data loss: these objects go, with all that they hold

  ! db on hub
      ± PersistentVolumeClaim db

Access that widens

  db on hub
      Role db: may delete secrets

Pods that restart

  db on hub
      Deployment db

Changes to prod

  ~ update  db  chart  hub  config changed
      ~ Deployment db
          drift: edited by kubectl-edit
          ~ image: db:1 -> db:2
      ~ ConfigMap db
          drift: edited by ops
          - data.a: x  (set by ops)
          ~ data.conf:
                …
                keep
              - old
              + new
      + Service db
          drift: it was deleted
          + line0: x
      ± PersistentVolumeClaim db
          its class cannot change
          + spec.class: fast

Plan: 1 to update, with data loss.
";
    assert_eq!(text(&review([db]), false), expected);
}

#[test]
fn a_first_install_on_a_fleet_is_short_and_names_every_hook() {
    let worker = |number| {
        let objects = (0..400).map(|n| created(if n < 30 { "Role" } else { "Secret" }, &format!("o{n}"), 50)).collect();
        let mut worker = change(Create, &format!("worker[w{number}]/chart"), &format!("w{number}"), objects);
        worker.effects.extend((0..30).map(|n| effect(EffectKind::Access, "Role", &format!("o{n}"), "may read")));
        worker.effects.extend((0..5).map(|n| effect(EffectKind::Hook, "Job", &format!("hook{n}"), "pre-install")));
        worker
    };
    let fleet = review((0..8).map(worker));
    let short = text(&fleet, false);
    assert!(short.lines().count() < 40, "{short}");
    assert_has(&short, "  worker[*]/chart on 8 clusters: w0, w1, w2, w3, w4, w5, …\n      Role o0: may read\n");
    assert_has(&short, "… 27 others not shown; see --verbose");
    assert_has(&short, "Job hook4: pre-install");
    assert_has(&short, "+ 400 objects: 370 Secret, 30 Role");
    let long = text(&fleet, true);
    ["w6, w7\n", "Role o29: may read", "+ Secret o399\n", "+ line49: x"]
        .iter()
        .for_each(|part| assert_has(&long, part));
}

#[test]
fn wider_access_in_an_update_and_data_loss_are_listed_in_full() {
    let lost = |n| ObjectChange { holds_data: true, ..object(Delete, "Namespace", &format!("n{n}"), Vec::new()) };
    let mut update = change(Update, "db", "hub", Vec::new());
    update.effects.extend((0..30).map(|n| effect(EffectKind::Access, "Role", &format!("o{n}"), "")));
    let shown = text(&review([update, change(Delete, "old", "hub", (0..30).map(lost).collect())]), false);
    ["Role o29\n", "- Namespace n29\n"].iter().for_each(|part| assert_has(&shown, part));
}

#[test]
fn an_adoption_of_many_objects_still_shows_the_fields_that_change() {
    let adopted = |n| object(egs_engine::Action::Adopt, "Secret", &format!("o{n}"), Vec::new());
    let mut objects: Vec<_> = (0..20).map(adopted).collect();
    objects[7].diff.push(field("type", &["-a", "+b"]));
    let shown = text(&review([change(egs_engine::Action::Adopt, "db", "hub", objects)]), false);
    assert_has(&shown, "= 19 objects: 19 Secret\n      = Secret o7\n          ~ type: a -> b\n");
}

#[test]
fn long_diffs_and_bodies_are_cut_visibly() {
    let long = FieldChange { path: "schema".into(), ..created("", "", 100).diff.remove(0) };
    let many = (0..200).map(|n| field(&format!("field{n}"), &["+x"]));
    let plan = updating(vec![
        object(Update, "CustomResourceDefinition", "old", [long].into_iter().chain(many).collect()),
        created("CustomResourceDefinition", "new", 900),
        created("ConfigMap", "big", 41),
    ]);
    let short = text(&plan, false);
    assert_has(&short, "… 60 lines not shown; see --verbose\n          + field0: x\n");
    assert_has(&short, "… 122 changed fields not shown");
    assert_has(&short, "+ CustomResourceDefinition new\n          … 900 lines not shown");
    assert_has(&short, "+ line39: x\n          … 1 line not shown");
    let long = text(&plan, true);
    assert!(!long.contains("not shown") && long.contains("field199") && long.contains("line899"));
}

#[test]
fn a_long_line_is_cut_around_what_differs() {
    let line = |sign, middle| format!("{sign}{}{middle}{}", "ü".repeat(5000), "z".repeat(5000));
    let diff = vec![field("blob", &[&line('-', "OLD"), &line('+', "NEW")])];
    let plan = updating(vec![object(Update, "ConfigMap", "c", diff)]);
    let short = text(&plan, false);
    assert!(short.chars().count() < 700, "{short}");
    ["- blob: …ü", "üOLDz", "+ blob: …ü", "üNEWz", "z… (10003 characters)"]
        .iter()
        .for_each(|part| assert_has(&short, part));
    assert_has(&text(&plan, true), &line(' ', "NEW"));
}

#[test]
fn text_from_a_cluster_cannot_control_the_terminal_or_fake_a_line() {
    let odd = "\u{1b}[2J\nPlan: forged";
    let edit = FieldChange { changed_by: Some(odd.into()), ..field(odd, &[&format!("+{odd}")]) };
    let edited = ObjectChange { drifted: true, note: Some(odd.into()), ..object(Update, odd, odd, vec![edit]) };
    let mut update = change(Update, odd, odd, vec![edited]);
    update.effects.push(effect(EffectKind::Image, odd, odd, odd));
    let plan = review([update]);
    for verbose in [false, true] {
        let shown = super::render(&plan, verbose);
        assert!(!shown.contains("\u{1b}[2J") && !shown.contains("\nPlan: forged"), "{shown}");
        assert_has(&shown, r"\u{1b}[2J\nPlan: forged");
    }
}

#[test]
fn columns_stay_aligned_beside_a_long_address() {
    let long = "platform/worker[europe-west4-training-pool]/gpu-operator";
    let shown = text(&review([change(Update, "db", "hub", vec![]), change(Create, long, "west", vec![])]), false);
    assert_has(&shown, &format!("  ~ update  {:56}  chart  hub   config changed\n", "db"));
    assert_has(&shown, &format!("  + create  {long}  chart  west  config changed\n"));
}
