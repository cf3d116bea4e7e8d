//! Collects the clusters that the entries of an `egs-installer-config.yaml` refer to by kubeconfig and context, and
//! gives each cluster a name.

use std::path::PathBuf;

use super::model::Text;

/// The name of a cluster that has no context. It is not `default`, which egs would confuse with the context of that
/// name in k3s.
const NO_CONTEXT_NAME: &str = "global";

/// An index into [`Clusters`].
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) struct ClusterId(usize);

/// The kubeconfig and the context that select a cluster.
#[derive(Clone)]
pub(super) struct Access {
    /// The path relative to the config's folder, or `None` for the user's default kubeconfig.
    pub kubeconfig: Option<Text>,
    pub context: Option<Text>,
}

/// The distinct clusters of one config, whose folder is `dir`.
pub(super) struct Clusters {
    dir: PathBuf,
    /// The first entry is the global cluster, which `global_kubeconfig` and `global_kubecontext` select.
    known: Vec<KnownCluster>,
}

struct KnownCluster {
    access: Access,
    /// The canonical path of the kubeconfig, so that different spellings compare equal.
    file: Option<PathBuf>,
}

impl Access {
    fn context_name(&self) -> Option<&str> {
        self.context.as_ref().map(|context| context.value.as_str())
    }
}

impl Clusters {
    pub const GLOBAL: ClusterId = ClusterId(0);

    pub fn new(dir: PathBuf, global: Access) -> Clusters {
        let mut clusters = Clusters { dir, known: Vec::new() };
        clusters.find_or_add(global);
        clusters
    }

    pub fn find_or_add(&mut self, access: Access) -> ClusterId {
        let file = access.kubeconfig.as_ref().map(|path| self.dir.join(&path.value));
        let file = file.map(|file| file.canonicalize().unwrap_or(file));
        let same = |known: &KnownCluster| known.file == file && known.access.context_name() == access.context_name();
        ClusterId(self.known.iter().position(same).unwrap_or_else(|| {
            self.known.push(KnownCluster { access, file });
            self.known.len() - 1
        }))
    }

    pub fn access(&self, id: ClusterId) -> &Access {
        &self.known[id.0].access
    }

    pub fn ids(&self) -> impl Iterator<Item = ClusterId> + use<> {
        (0..self.known.len()).map(ClusterId)
    }

    /// Returns the cluster's name, which is normally that of its context. Kubeconfigs from one tool often use the same
    /// context name, so the file name or a digest is appended if names would clash.
    pub fn name(&self, id: ClusterId) -> String {
        let by_context = |known: &KnownCluster| plain_name(known.access.context_name().unwrap_or(NO_CONTEXT_NAME));
        let by_file = |known: &KnownCluster| match &known.access.kubeconfig {
            Some(path) => format!("{}-{}", by_context(known), plain_name(&path.value)),
            None => by_context(known),
        };
        let own = &self.known[id.0];
        let is_unique = |name: &dyn Fn(&KnownCluster) -> String| {
            self.known.iter().filter(|other| name(other) == name(own)).count() == 1
        };
        if id == Clusters::GLOBAL || is_unique(&by_context) {
            by_context(own)
        } else if is_unique(&by_file) {
            by_file(own)
        } else {
            let (context, file) = (own.access.context_name(), own.access.kubeconfig.as_ref().map(|path| &*path.value));
            format!("{}-{}", by_context(own), short_digest(&format!("{context:?} {file:?}")))
        }
    }
}

/// Reduces `text` to characters that need no quoting in a resource address, a file name or a shell.
pub(super) fn plain_name(text: &str) -> String {
    let is_plain = |character: char| character.is_ascii_alphanumeric() || "_-.".contains(character);
    let name = text.replace(|character| !is_plain(character), "-");
    let name = name.trim_matches(['-', '.']);
    if name.is_empty() { short_digest(text) } else { name.to_owned() }
}

pub(super) fn short_digest(text: &str) -> String {
    use sha2::Digest as _;
    hex::encode(&sha2::Sha256::digest(text)[..4])
}
