//! The folders, programs and kubeconfig of one run.

use std::path::PathBuf;
use std::sync::Arc;

use super::Audience;
use super::tools::Tools;

/// Where a run takes place.
pub struct Settings {
    /// The config's folder.
    pub dir: PathBuf,
    pub tools: Tools,
    pub cache: PathBuf,
    /// For the clusters that name none, in the place of `KUBECONFIG`.
    pub kubeconfig: Option<PathBuf>,
    /// If set, each cluster is the context of its own name in this file, and commands are skipped.
    pub sandbox_kubeconfig: Option<PathBuf>,
    pub audience: Arc<dyn Audience>,
}
