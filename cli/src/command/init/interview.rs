//! Collects the answers that `egs init` needs, from flags, from prompts or from defaults.

use egs_engine::Diagnostic;
use egs_engine::yaml::quote;

use crate::args::InitArgs;
use crate::ui::Ui;

/// Asks `egs init`'s questions, and remembers their names so that an unknown `--set` can be reported.
pub struct Prompter<'a> {
    args: &'a InitArgs,
    ui: &'a Ui,
    asked: Vec<String>,
}

/// The clusters of the new config. The first one is the hub, which is the main cluster.
pub struct Clusters {
    all: Vec<Cluster>,
    /// The kubeconfig file that has the clusters' contexts, if it is not the default one.
    kubeconfig: Option<String>,
}

struct Cluster {
    name: String,
    context: String,
    is_worker: bool,
}

impl<'a> Prompter<'a> {
    pub fn new(args: &'a InitArgs, ui: &'a Ui) -> Prompter<'a> {
        Prompter { args, ui, asked: Vec::new() }
    }

    /// Asks one question. With `--hub`, or with no terminal, a question that has a default is not asked.
    async fn ask(&self, question: &str, default: Option<&str>, flag: &str) -> Result<String, Diagnostic> {
        let mut should_prompt = self.ui.can_ask() && (self.args.hub.is_none() || default.is_none());
        while should_prompt {
            match self.ui.ask(question, default.unwrap_or_default()).await {
                Some(answer) if !answer.is_empty() => return Ok(answer),
                Some(_) => should_prompt = default.is_none(),
                None => return Err(Diagnostic::error("nothing was written: a question got no answer")),
            }
        }
        let unanswered =
            || Diagnostic::error(format!("there is no terminal to ask on: {question}")).help(format!("pass {flag}"));
        default.map(str::to_owned).ok_or_else(unanswered)
    }

    pub async fn answer(&mut self, name: &str, meaning: &str, default: Option<&str>) -> Result<String, Diagnostic> {
        match self.given(name) {
            Some(answer) => Ok(answer),
            None => {
                let question = if meaning.is_empty() { format!("{name}?") } else { format!("{name} ({meaning})?") };
                self.ask(&question, default, &format!("--set {name}=VALUE")).await
            }
        }
    }

    /// Returns the value that `--set` gives for a question, without prompting.
    pub fn given(&mut self, name: &str) -> Option<String> {
        self.asked.push(name.to_owned());
        self.args.answers.iter().rfind(|(other, _)| other == name).map(|(_, answer)| answer.clone())
    }

    pub fn check_all_answers_were_asked_for(&self) -> Result<(), Diagnostic> {
        let Some((name, _)) = self.args.answers.iter().find(|(name, _)| !self.asked.contains(name)) else {
            return Ok(());
        };
        Err(Diagnostic::unknown("question", name, self.asked.iter().map(String::as_str)).within("--set"))
    }

    /// Chooses the hub and the workers among the `known` contexts. If there is no kubeconfig, as for the sandbox, the
    /// contexts that flags name are accepted unchecked.
    pub async fn clusters(
        &self,
        known: Result<Vec<String>, Diagnostic>,
        kubeconfig: Option<String>,
        has_workers: bool,
    ) -> Result<Clusters, Diagnostic> {
        let known = match (known, &self.args.hub) {
            (Ok(known), _) => Some(known),
            (Err(error), _) if kubeconfig.is_some() => return Err(error),
            (Err(error), None) => {
                return Err(error.help("set KUBECONFIG, name a context with --hub, or try `egs init demo`"));
            }
            (Err(_), Some(_)) => None,
        };
        let names = || known.iter().flatten().map(String::as_str);
        let checked = |answer: &str| {
            let answer = answer.trim();
            let numbered = answer.parse::<usize>().ok().and_then(|number| names().nth(number.checked_sub(1)?));
            let found = names().find(|name| *name == answer).or(numbered).or(known.is_none().then_some(answer));
            found.map(str::to_owned).ok_or_else(|| Diagnostic::unknown("context", answer, names()))
        };
        let hub = match &self.args.hub {
            Some(hub) => checked(hub)?,
            None => {
                let list = names().zip(1..).map(|(name, number)| format!("{number:3}  {name}"));
                list.filter(|_| self.ui.can_ask()).for_each(|line| self.ui.note(&line));
                let only = names().next().filter(|_| names().count() == 1);
                checked(&self.ask("Which context is the main cluster?", only, "--hub CONTEXT").await?)?
            }
        };
        let workers = match &self.args.workers[..] {
            [] if has_workers => {
                let default = Some(hub.as_str()).filter(|_| !self.args.register_worker);
                let answer =
                    self.ask("Which contexts run workloads (comma-separated)?", default, "--workers CONTEXTS").await?;
                answer.split(',').map(str::to_owned).collect()
            }
            given => given.to_vec(),
        };
        let mut clusters =
            Clusters { all: vec![Cluster { name: "hub".into(), context: hub, is_worker: false }], kubeconfig };
        for context in workers.iter().filter(|context| !context.trim().is_empty()) {
            clusters.add_worker(checked(context)?);
        }
        if has_workers && clusters.workers().next().is_none() {
            return Err(Diagnostic::error("no context is named to run workloads").help("pass --workers CONTEXTS"));
        }
        Ok(clusters)
    }
}

impl Clusters {
    /// Adds a worker, with a name that is valid for a Kubernetes object. The name comes from the last part of the
    /// context, which is where cloud providers put the cluster's name.
    fn add_worker(&mut self, context: String) {
        if let Some(known) = self.all.iter_mut().find(|it| it.context == context) {
            known.is_worker = true;
            return;
        }
        let last = context.rsplit(['/', ':', '_', '@']).next().unwrap_or_default().to_lowercase();
        let plain: String = last.chars().take(40).map(|it| if it.is_ascii_alphanumeric() { it } else { '-' }).collect();
        let plain = plain.trim_matches('-');
        let is_a_word = plain.starts_with(|first: char| first.is_ascii_alphabetic()) && quote(plain) == plain;
        let stem =
            if is_a_word { plain.to_owned() } else { format!("worker-{plain}").trim_end_matches('-').to_owned() };
        let mut names = [stem.clone()].into_iter().chain((2..).map(|number| format!("{stem}-{number}")));
        let name = names.find(|name| self.all.iter().all(|it| it.name != *name)).unwrap_or(stem);
        self.all.push(Cluster { name, context, is_worker: true });
    }

    pub fn workers(&self) -> impl Iterator<Item = &str> {
        self.all.iter().filter(|it| it.is_worker).map(|it| it.name.as_str())
    }

    /// Whether every worker's context has the name that `gcloud` gives it.
    pub fn has_only_gke_workers(&self) -> bool {
        self.all.iter().filter(|it| it.is_worker).all(|it| it.context.starts_with("gke_"))
    }

    /// Returns the `clusters:` section of the config.
    pub fn section(&self, labels_workers: bool) -> String {
        let line = |it: &Cluster| {
            let labels = if it.is_worker && labels_workers { ", labels: {role: worker}" } else { "" };
            let file =
                self.kubeconfig.as_ref().map(|file| format!(", kubeconfig: {}", quote(file))).unwrap_or_default();
            format!("  {}: {{context: {}{file}{labels}}}\n", it.name, quote(&it.context))
        };
        format!("clusters:\n{}", String::from_iter(self.all.iter().map(line)))
    }
}
