//! The harness. A test makes a [`Project`], runs egs in it, and looks at the outcome and at the clusters.
//!
//! ```text
//! let project = Project::on_shared_clusters();
//! project.config("resources: {ns: {type: namespace, cluster: hub, name: $NAME}}");
//! assert_eq!(project.plan().actions(), ["create ns"]);
//! project.apply();
//! assert!(project.cluster("hub").get("v1", "Namespace", None, project.name()).is_some());
//! project.plan().assert_empty();
//! project.egs("plan --target typo").run().assert_failure().assert_stderr("unknown resource");
//! ```

mod cluster;
mod git;
mod login;
mod machine;
mod mock;
mod plan;
mod process;
mod project;
mod proxy;

use std::time::{Duration, Instant};

pub use cluster::{Cluster, SERVER_MANAGED_KEYS};
pub use egs_providers::tools::HelmMajor;
pub use machine::{TestTool, block_on, helm as pinned_helm, package, program, scratch};
pub use mock::{Handshake, Mock};
pub use plan::Plan;
pub use process::{Outcome, Running};
pub use project::{Project, files};
pub use proxy::{Fault, Proxy};

/// The limit on every wait. It is generous because the machine may be busy, and a successful wait ends early anyway.
const WAIT_TIMEOUT: Duration = Duration::from_secs(480);

/// Polls until `condition` is true, and fails the test after [`WAIT_TIMEOUT`].
#[track_caller]
pub fn eventually(what: &str, condition: impl FnMut() -> bool) {
    assert!(poll_until(condition), "gave up waiting until {what}");
}

/// Polls `condition`, and returns whether it became true within [`WAIT_TIMEOUT`].
fn poll_until(mut condition: impl FnMut() -> bool) -> bool {
    let deadline = Instant::now() + WAIT_TIMEOUT;
    while !condition() {
        if Instant::now() > deadline {
            return false;
        }
        std::thread::sleep(Duration::from_millis(20));
    }
    true
}
