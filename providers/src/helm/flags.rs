//! Parses a chart resource's `helm_flags`. Flags are not passed to Helm blindly: egs either understands a flag or
//! rejects it.

use std::time::Duration;

use egs_engine::schema::parse_duration;
use egs_engine::{Diagnostic, Value, suggestion};

use super::assign::{Assignment, SetFlag};

const DEFAULT_HISTORY_MAX: usize = 10;

/// A `--values` or `--set` flag, which overrides the resource's own values. As in Helm, files apply before assignments.
pub(crate) enum Overlay {
    File(String),
    Set(Assignment),
}

/// The parsed `helm_flags` of one chart resource.
#[derive(Default)]
pub(crate) struct Flags {
    pub wait: Option<bool>,
    pub timeout: Option<Duration>,
    pub skip_crds: bool,
    pub no_hooks: bool,
    pub version: Option<String>,
    pub overlays: Vec<Overlay>,
    /// The flags that are passed to `helm pull`.
    pub fetch: Vec<String>,
    /// The flags that affect rendering, which are passed to Helm.
    pub render: Vec<String>,
    /// The flags that rate-limit Helm's requests to the cluster.
    pub client: Vec<String>,
    pub description: Option<String>,
    pub waits_for_jobs: bool,
    pub cleans_up_on_failure: bool,
    history_max: Option<usize>,
    atomic: bool,
    force: bool,
}

/// How egs handles a flag. `Fetch`, `Render` and `Client` flags go into the lists of the same names in [`Flags`].
#[derive(Clone, Copy)]
enum Handling {
    /// The flag is ignored, because egs always behaves that way or the flag changes only what Helm prints.
    Ignored,
    Refused(&'static str),
    Wait,
    Timeout,
    SkipCrds,
    NoHooks,
    Atomic,
    Force,
    WaitForJobs,
    CleanupOnFail,
    Description,
    HistoryMax,
    Version,
    ValuesFile,
    Set(SetFlag),
    Fetch,
    Render,
    Client,
}

const UNPLANNABLE: Handling = Handling::Refused("it would change the release in a way that the plan cannot show");
const HAS_CONFIG_KEY: Handling = Handling::Refused("the config has a key of its own for this");

/// Each known flag: its name, whether it takes a value, and how egs handles it.
const FLAGS: &[(&str, bool, Handling)] = &[
    ("--debug", false, Handling::Ignored),
    ("--create-namespace", false, Handling::Ignored),
    ("--install", false, Handling::Ignored),
    ("-i", false, Handling::Ignored),
    ("--reset-values", false, Handling::Ignored),
    ("--force-conflicts", false, Handling::Ignored),
    ("--dependency-update", false, Handling::Ignored),
    ("--hide-notes", false, Handling::Ignored),
    ("--render-subchart-notes", false, Handling::Ignored),
    ("--wait", false, Handling::Wait),
    ("--timeout", true, Handling::Timeout),
    ("--skip-crds", false, Handling::SkipCrds),
    ("--no-hooks", false, Handling::NoHooks),
    ("--atomic", false, Handling::Atomic),
    ("--rollback-on-failure", false, Handling::Atomic),
    ("--force", false, Handling::Force),
    ("--force-replace", false, Handling::Force),
    ("--version", true, Handling::Version),
    ("--values", true, Handling::ValuesFile),
    ("-f", true, Handling::ValuesFile),
    ("--set-json", true, Handling::Set(SetFlag::Json)),
    ("--set", true, Handling::Set(SetFlag::Inferred)),
    ("--set-string", true, Handling::Set(SetFlag::Text)),
    ("--set-file", true, Handling::Set(SetFlag::File)),
    ("--set-literal", true, Handling::Set(SetFlag::Literal)),
    ("--devel", false, Handling::Fetch),
    ("--plain-http", false, Handling::Fetch),
    ("--insecure-skip-tls-verify", false, Handling::Fetch),
    ("--pass-credentials", false, Handling::Fetch),
    ("--verify", false, Handling::Fetch),
    ("--keyring", true, Handling::Fetch),
    ("--ca-file", true, Handling::Fetch),
    ("--cert-file", true, Handling::Fetch),
    ("--key-file", true, Handling::Fetch),
    ("--disable-openapi-validation", false, Handling::Render),
    ("--skip-schema-validation", false, Handling::Render),
    ("--enable-dns", false, Handling::Render),
    ("--wait-for-jobs", false, Handling::WaitForJobs),
    ("--description", true, Handling::Description),
    ("--burst-limit", true, Handling::Client),
    ("--qps", true, Handling::Client),
    ("--cleanup-on-fail", false, Handling::CleanupOnFail),
    ("--history-max", true, Handling::HistoryMax),
    ("--reuse-values", false, UNPLANNABLE),
    ("--reset-then-reuse-values", false, UNPLANNABLE),
    ("--post-renderer", true, Handling::Refused("the plan could not show what it does, as it can for `patches`")),
    ("--post-renderer-args", true, UNPLANNABLE),
    ("--take-ownership", false, UNPLANNABLE),
    ("--generate-name", false, UNPLANNABLE),
    ("--dry-run", false, Handling::Refused("`egs plan` is the dry run")),
    ("--namespace", true, HAS_CONFIG_KEY),
    ("-n", true, HAS_CONFIG_KEY),
    ("--kube-context", true, HAS_CONFIG_KEY),
    ("--kubeconfig", true, HAS_CONFIG_KEY),
    ("--repo", true, HAS_CONFIG_KEY),
    ("--username", true, HAS_CONFIG_KEY),
    ("--password", true, HAS_CONFIG_KEY),
];

impl Flags {
    /// Parses a shell-quoted string or a list of words. Errors never quote a flag's value, which may be secret.
    pub fn parse(written: &Value) -> Result<Flags, Diagnostic> {
        let (mut flags, mut words) = (Flags::default(), words(written)?.into_iter().peekable());
        while let Some(word) = words.next() {
            let (name, attached) =
                word.split_once('=').map_or((&*word, None), |(name, value)| (name, Some(value.to_owned())));
            let Some(&(name, takes_value, handling)) = FLAGS.iter().find(|(known, ..)| *known == name) else {
                return Err(unknown(name));
            };
            if let Handling::Refused(reason) = handling {
                return Err(
                    Diagnostic::error(format!("`{name}` is refused: {reason}")).help("remove it from `helm_flags`")
                );
            }
            let value = attached.or_else(|| words.next_if(|_| takes_value));
            if takes_value {
                let value = value
                    .ok_or_else(|| Diagnostic::error(format!("`{name}` needs a value")).help("add one after it"))?;
                flags.take_value(name, handling, value, written.has_secret())?;
            } else {
                flags.take_switch(name, handling, value.as_deref())?;
            }
        }
        flags.overlays.sort_by_key(|overlay| {
            if let Overlay::Set(assignment) = overlay { Some(assignment.set_flag) } else { None }
        });
        Ok(flags)
    }

    fn take_value(&mut self, name: &str, handling: Handling, value: String, secret: bool) -> Result<(), Diagnostic> {
        match handling {
            Handling::Timeout => {
                let no_duration =
                    || Diagnostic::error("`--timeout` needs a duration").help("write it as in `--timeout 5m`");
                self.timeout = Some(parse_duration(&value).ok_or_else(no_duration)?);
            }
            Handling::HistoryMax => {
                let no_count = |_| Diagnostic::error("`--history-max` needs a count").help("write 0 for no limit");
                self.history_max = Some(value.parse().map_err(no_count)?);
            }
            Handling::Version => self.version = Some(value),
            Handling::Description => self.description = Some(value).filter(|text| !text.is_empty()),
            Handling::ValuesFile => self.overlays.extend(value.split(',').map(|file| Overlay::File(file.to_owned()))),
            Handling::Set(set_flag) => self.overlays.extend(
                Assignment::parse(&value, set_flag, secret)
                    .map_err(|error| error.within(name))?
                    .into_iter()
                    .map(Overlay::Set),
            ),
            _ => self.pass_on(handling, format!("{name}={value}")),
        }
        Ok(())
    }

    fn take_switch(&mut self, name: &str, handling: Handling, value: Option<&str>) -> Result<(), Diagnostic> {
        let on = match (value, handling) {
            (None | Some("true"), _) | (Some("legacy" | "watcher"), Handling::Wait) => true,
            (Some("false"), _) | (Some("hookOnly"), Handling::Wait) => false,
            _ => return Err(Diagnostic::error(format!("`{name}` takes no such value")).help("write the flag alone")),
        };
        match handling {
            Handling::Wait => self.wait = Some(on),
            Handling::SkipCrds => self.skip_crds = on,
            Handling::NoHooks => self.no_hooks = on,
            Handling::Atomic => self.atomic = on,
            Handling::Force => self.force = on,
            Handling::WaitForJobs => self.waits_for_jobs = on,
            Handling::CleanupOnFail => self.cleans_up_on_failure = on,
            _ if on => self.pass_on(handling, name.to_owned()),
            _ => {}
        }
        Ok(())
    }

    fn pass_on(&mut self, handling: Handling, flag: String) {
        match handling {
            Handling::Fetch => self.fetch.push(flag),
            Handling::Render => self.render.push(flag),
            Handling::Client => self.client.push(flag),
            _ => {}
        }
    }

    /// Whether to wait for readiness. `--atomic` implies waiting, because a rollback needs a failure to be noticed.
    pub fn waits(&self, otherwise: bool) -> bool {
        self.atomic || self.wait.unwrap_or(otherwise)
    }

    pub fn rolls_back(&self) -> bool {
        self.atomic
    }

    pub fn replaces_objects(&self) -> bool {
        self.force
    }

    pub fn validates_objects(&self) -> bool {
        !self.render.iter().any(|flag| flag == "--disable-openapi-validation")
    }

    /// Returns how many revisions to keep, with the same default as Helm. `None` means no limit.
    pub fn history_max(&self) -> Option<usize> {
        let from_environment = || std::env::var("HELM_MAX_HISTORY").ok()?.parse().ok();
        Some(self.history_max.or_else(from_environment).unwrap_or(DEFAULT_HISTORY_MAX)).filter(|most| *most > 0)
    }
}

fn unknown(word: &str) -> Diagnostic {
    if !word.starts_with('-') {
        return Diagnostic::error("`helm_flags` has a word that is neither a flag nor a flag's value")
            .help("quote a value that holds spaces");
    }
    let usable = FLAGS.iter().filter(|(_, _, handling)| !matches!(handling, Handling::Refused(_)));
    Diagnostic::error(format!("egs does not know the Helm flag `{word}`"))
        .help(suggestion(word, usable.map(|(name, ..)| *name)))
}

fn words(written: &Value) -> Result<Vec<String>, Diagnostic> {
    let neither = || {
        Diagnostic::error("`helm_flags` must be text, or a list of words").help("write it as in `--wait --timeout 5m`")
    };
    let Some(text) = written.as_str() else {
        let words = written.items().iter().map(Value::to_text).collect::<Option<Vec<_>>>();
        return words.filter(|_| written.is_list() || written.is_null()).ok_or_else(neither);
    };
    if has_expansion(text) {
        let error =
            Diagnostic::error("`helm_flags` has a `$` or a backtick, which a shell would expand and egs does not");
        return Err(error.help("write the value out, or put it in single quotes if it is meant literally"));
    }
    shell_words::split(text)
        .map_err(|_| Diagnostic::error("`helm_flags` has a quote that is not closed").help("close it"))
}

fn has_expansion(text: &str) -> bool {
    let (mut quote, mut characters) = (None, text.chars());
    while let Some(character) = characters.next() {
        match (quote, character) {
            (Some(open), _) if open == character => quote = None,
            (Some('\''), _) => {}
            (_, '\\') => _ = characters.next(),
            (_, '$' | '`') => return true,
            (None, '\'' | '"') => quote = Some(character),
            _ => {}
        }
    }
    false
}

#[cfg(test)]
mod tests {
    use super::*;

    fn parse(text: &str) -> Result<Flags, Diagnostic> {
        Flags::parse(&text.into())
    }

    #[test]
    fn flags_are_parsed() {
        let flags = parse("--debug --atomic --timeout=90s --force --history-max 3 --description 'a $b'").unwrap();
        assert_eq!((flags.waits(false), flags.timeout), (true, Some(Duration::from_secs(90))));
        assert_eq!((flags.description.as_deref(), flags.history_max()), (Some("a $b"), Some(3)));
        assert!(flags.rolls_back() && flags.replaces_objects());
        assert_eq!(parse("--history-max=0").unwrap().history_max(), None);
    }

    #[test]
    fn an_invalid_flag_is_an_error_that_quotes_no_value() {
        for text in [
            "--wiat",
            "--reuse-values",
            "--password=hunter2",
            "--set a=1 hunter2",
            "--timeout",
            "--timeout hunter2",
            "--history-max hunter2",
            "--set \"a=$hunter2\"",
            "'hunter2",
            "--set hunter2",
        ] {
            let error = parse(text).err().unwrap_or_else(|| panic!("{text} passed"));
            assert!(!format!("{error:?}").contains("hunter2"), "{error:?}");
        }
    }
}
