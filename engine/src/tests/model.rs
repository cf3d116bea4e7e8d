//! Generates random configs and random edits, and checks what each should leave on the fake clusters.

use std::collections::BTreeSet;
use std::fmt::Write;

use serde_json::json;

use super::stack::{FLEET, Stack};

/// A seeded source of random choices.
pub struct Random(fastrand::Rng);

impl Random {
    pub fn new(seed: u64) -> Random {
        Random(fastrand::Rng::with_seed(seed))
    }

    pub fn below(&mut self, bound: usize) -> usize {
        self.0.usize(..bound)
    }

    fn pick<T: Copy>(&mut self, choices: &[T]) -> T {
        choices[self.below(choices.len())]
    }
}

/// How one resource depends on another.
#[derive(Clone, Copy, PartialEq)]
pub enum Link {
    Needs,
    Reference,
    /// The resource reads the other through a lookup with these extra keys.
    Lookup(&'static str),
    /// The resource reads the other, and also lists it in `remove_after`.
    RemoveAfter,
}

const NAMED_LOOKUP: Link = Link::Lookup("needs: [TARGET]");
const LINKS: [Link; 6] = [
    Link::Needs,
    Link::Reference,
    NAMED_LOOKUP,
    Link::Lookup("optional: true"),
    Link::Lookup("optional: false"),
    Link::RemoveAfter,
];
const CLUSTERS: [&str; 3] = ["hub", "east", "west"];
const NAMESPACES: [Option<&str>; 3] = [None, Some("red"), Some("blue")];

/// One resource of a random config.
#[derive(Clone)]
pub struct Item {
    id: usize,
    key: usize,
    name: usize,
    type_name: &'static str,
    has_early_phase: bool,
    cluster: &'static str,
    namespace: Option<&'static str>,
    value: usize,
    /// The ids of the earlier items that this one depends on.
    links: Vec<(usize, Link)>,
}

impl Item {
    /// Returns the object's name. A task has no identity by which a rename could be tracked, so its name follows its
    /// key.
    fn bare_name(&self) -> String {
        format!("{}{}", self.type_name, if self.type_name == "task" { self.key } else { self.name })
    }

    pub fn object(&self) -> String {
        self.namespace.map(|space| format!("{space}/")).unwrap_or_default() + &self.bare_name()
    }

    fn identity_keys(&self) -> String {
        format!(
            "cluster: {}, name: {}, namespace: {}",
            self.cluster,
            self.bare_name(),
            self.namespace.unwrap_or("null")
        )
    }
}

/// A random config. Each item depends only on earlier ones, so there is no cycle.
#[derive(Clone, Default)]
pub struct Model {
    items: Vec<Item>,
    counter: usize,
}

impl Model {
    pub fn random(random: &mut Random, most: usize) -> Model {
        let mut model = Model::default();
        (0..=random.below(most)).for_each(|_| model.add(random));
        model
    }

    fn fresh(&mut self) -> usize {
        self.counter += 1;
        self.counter
    }

    fn add(&mut self, random: &mut Random) {
        let id = self.fresh();
        self.items.push(Item {
            id,
            key: id,
            name: id,
            type_name: random.pick(&["thing", "thing", "thing", "bundle", "task"]),
            has_early_phase: random.below(4) == 0,
            cluster: random.pick(&CLUSTERS),
            namespace: random.pick(&NAMESPACES),
            value: 0,
            links: Vec::new(),
        });
        self.rewire(self.items.len() - 1, random);
    }

    fn rewire(&mut self, at: usize, random: &mut Random) {
        let firsts: BTreeSet<usize> = (0..random.below(3).min(at)).map(|_| self.items[random.below(at)].id).collect();
        self.items[at].links = firsts.into_iter().map(|id| (id, random.pick(&LINKS))).collect();
    }

    pub fn edit(&mut self, random: &mut Random) {
        for _ in 0..=random.below(4) {
            if self.items.is_empty() {
                self.add(random);
            }
            let (at, other, fresh) = (random.below(self.items.len()), random.below(self.items.len()), self.fresh());
            let (ours, theirs) = (self.items[at].clone(), self.items[other].clone());
            match random.below(10) {
                0 => self.items[at].value += 1,
                1 => self.items[at].key = fresh,
                2 => self.items[at].name = fresh,
                3 => self.items[at].cluster = random.pick(&CLUSTERS),
                4 => self.items[at].namespace = random.pick(&NAMESPACES),
                5 if [ours.type_name, theirs.type_name] != ["task"; 2] => {
                    (self.items[at].key, self.items[other].key) = (theirs.key, ours.key)
                }
                6 => (self.items[at].name, self.items[other].name) = (theirs.name, ours.name),
                7 => {
                    self.items.remove(at);
                    self.items.iter_mut().for_each(|item| item.links.retain(|(id, _)| *id != ours.id));
                }
                8 => {
                    self.items.swap(at, other);
                    (0..self.items.len()).for_each(|at| self.rewire(at, random));
                }
                _ => self.add(random),
            }
        }
    }

    /// Gives each lookup an explicit `needs`, instead of the edge that planning would infer.
    pub fn name_all_edges(&mut self) {
        for (_, link) in self.items.iter_mut().flat_map(|item| &mut item.links) {
            if matches!(link, Link::Lookup(_)) {
                *link = NAMED_LOOKUP;
            }
        }
    }

    /// Returns each prerequisite with its dependent and the kind of link.
    pub fn edges(&self) -> impl Iterator<Item = (&Item, &Item, Link)> {
        let find = |id: usize| self.items.iter().find(|item| item.id == id).unwrap();
        self.items.iter().flat_map(move |then| then.links.iter().map(move |(id, link)| (find(*id), then, *link)))
    }

    pub fn write_to(&self, stack: &mut Stack) {
        let mut text = String::new();
        for item in self.items.iter().rev() {
            let (mut needs, mut remove_after, mut values) = (Vec::new(), Vec::new(), vec![item.value.to_string()]);
            for (first, _, link) in self.edges().filter(|(_, then, _)| then.id == item.id) {
                let mut source = format!("r{}", first.key);
                match link {
                    Link::Needs => needs.push(source.clone()),
                    Link::RemoveAfter => remove_after.push(source.clone()),
                    Link::Reference => {}
                    Link::Lookup(keys) => {
                        let keys = keys.replace("TARGET", &source);
                        source = format!("look{}-{}", item.id, first.id);
                        write!(text, "\n  {source}: {{type: probe, {}, {keys}}}", first.identity_keys()).unwrap();
                    }
                }
                values.extend((link != Link::Needs).then(|| format!("'${{{{ resources.{source}.token }}}}'")));
            }
            let type_name = item.type_name;
            let early = if item.has_early_phase { "[]" } else { "null" };
            let [needs, remove_after, values] = [needs, remove_after, values].map(|list| list.join(", "));
            let keys = format!("early: {early}, needs: [{needs}], remove_after: [{remove_after}], value: [{values}]");
            write!(text, "\n  r{}: {{type: {type_name}, {}, {keys}}}", item.key, item.identity_keys()).unwrap();
        }
        stack.write(FLEET, &text);
    }

    /// Asserts that the clusters hold what the config says, with current values, and nothing else.
    #[track_caller]
    pub fn assert_matches(&self, stack: &Stack) {
        let mut expected = BTreeSet::new();
        for item in &self.items {
            expected.insert(format!("{}:{}", item.cluster, item.object()));
            expected.extend(item.namespace.map(|space| format!("{}:{space}/", item.cluster)));
        }
        assert_eq!(BTreeSet::from_iter(stack.objects()), expected, "{}", stack.text);
        assert_eq!(stack.recorded().len(), expected.len(), "{:?}\n{}", stack.recorded(), stack.text);
        let in_use: BTreeSet<String> = self.items.iter().map(|item| item.cluster.to_owned()).collect();
        assert_eq!(BTreeSet::from_iter(stack.clusters_with_stack_record()), in_use, "{}", stack.text);
        for item in &self.items {
            let read = self.edges().filter(|(_, then, link)| then.id == item.id && *link != Link::Needs);
            let serials = read.map(|(first, _, _)| stack.cloud.get(first.cluster, &first.object()).unwrap().serial);
            let tokens = serials.map(|serial| json!(format!("issued-token-{serial}")));
            let value: serde_json::Value = [json!(item.value)].into_iter().chain(tokens).collect();
            assert_eq!(stack.value(item.cluster, &item.object()), value, "{}", stack.text);
        }
    }
}
