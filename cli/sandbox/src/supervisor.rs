//! The supervisor: the background process that runs a sandbox's control planes, its simulated nodes and its stand-ins
//! (simulated operators).

use std::path::Path;
use std::time::Duration;

use futures::future::try_join_all;
use tokio::task::JoinSet;

use crate::control_plane::{self, ControlPlane, Launcher};
use crate::folder::{self, Folder, Reply, Request};
use crate::lock::Lock;
use crate::process::{Group, Process};
use crate::profile::Imitation;
use crate::stand_in::{StandIns, gpu_operator};
use crate::{Error, cluster, simulator};

const POLL: Duration = Duration::from_millis(100);
/// How long to wait for the lock, which a command holds briefly when it checks whether the supervisor is running.
const LOCK_TIMEOUT: Duration = Duration::from_secs(5);

/// Runs the sandbox in `dir` until it is taken down, its folder is deleted, or one of its processes exits.
///
/// The command that is passed to [`Sandbox::up`](crate::Sandbox::up) must call this function. It logs to standard
/// error.
pub async fn serve(dir: &Path) -> Result<(), Error> {
    let folder = Folder(dir.to_owned());
    let lock = Lock::acquire(&folder.supervisor_lock(), LOCK_TIMEOUT, "another supervisor").await?;
    let mut supervisor = Supervisor {
        folder: folder.clone(),
        group: Group::new(dir)?,
        etcd: None,
        control_planes: Vec::new(),
        simulators: JoinSet::new(),
        stand_ins: StandIns::start().await?,
    };
    let stop_requested = async {
        while lock.is_in_place() && folder.request().exists() {
            tokio::time::sleep(POLL).await;
        }
    };
    let outcome = tokio::select! {
        outcome = supervisor.answer_requests() => outcome,
        () = stop_requested => Ok(()),
    };
    for process in supervisor.processes() {
        process.kill().await;
    }
    outcome
}

struct Supervisor {
    folder: Folder,
    group: Group,
    etcd: Option<Process>,
    control_planes: Vec<ControlPlane>,
    simulators: JoinSet<()>,
    stand_ins: StandIns,
}

impl Supervisor {
    async fn answer_requests(&mut self) -> Result<(), Error> {
        let mut answered = String::new();
        while let Some(request) = folder::read_json::<Request>(&self.folder.request())? {
            if request.ticket != answered {
                let error = self.add_clusters(&request).await.err().map(|error| error.to_string());
                let clusters = self.control_planes.iter().map(|plane| plane.cluster.name.clone()).collect();
                folder::write_json(&self.folder.reply(), &Reply { ticket: request.ticket.clone(), clusters, error })?;
                answered = request.ticket;
            }
            // Stop if any process has exited. A partly working sandbox would make commands hang, whereas a stopped one
            // is simply restarted.
            self.processes().try_for_each(Process::check)?;
            tokio::time::sleep(POLL).await;
        }
        Ok(())
    }

    /// Starts all the missing clusters, or none if one fails.
    async fn add_clusters(&mut self, request: &Request) -> Result<(), Error> {
        let Request { clusters, programs, settings, .. } = request;
        let root = &self.folder.0;
        if self.etcd.is_none() {
            self.etcd = Some(control_plane::start_etcd(&self.group, root, &programs.etcd).await?);
        }
        let imitation = Imitation::of(settings.profile)?;
        let launcher =
            Launcher { group: &self.group, root, programs, settings, api_server_flags: &imitation.api_server_flags };
        let is_missing = |name: &&String| self.control_planes.iter().all(|plane| plane.cluster.name != **name);
        let starting = try_join_all(clusters.iter().filter(is_missing).map(async |name| {
            let plane = launcher.start(name).await?;
            simulator::create_default_objects(&plane.client, name, settings.gpu_nodes).await?;
            imitation.install(&plane.cluster, &plane.client).await?;
            Ok::<_, Error>(plane)
        }));
        let started = tokio::select! {
            started = starting => started?,
            // If etcd exits, fail immediately. The API servers would keep waiting for it, and their logs would not say
            // why it exited.
            Some(error) = async { Some(self.etcd.as_mut()?.ended().await) } => return Err(error),
        };
        for plane in started {
            self.simulators.spawn(simulator::run(plane.client.clone(), plane.cluster.name.clone(), settings.clone()));
            if settings.gpu_nodes > 0 {
                self.simulators.spawn(gpu_operator::run(plane.cluster.client_without_retries()?));
            }
            self.simulators.spawn(Imitation::of(settings.profile)?.run(plane.client.clone()));
            self.stand_ins.attach(&plane.cluster, &plane.client).await?;
            self.control_planes.push(plane);
        }
        let mut kubeconfig = cluster::kubeconfig(self.control_planes.iter().map(|plane| &plane.cluster));
        kubeconfig["extensions"] =
            serde_json::json!([{"name": "egs-stand-ins", "extension": {"url": self.stand_ins.url}}]);
        folder::write_json(&self.folder.kubeconfig(), &kubeconfig)
    }

    fn processes(&mut self) -> impl Iterator<Item = &mut Process> {
        self.control_planes.iter_mut().flat_map(|plane| &mut plane.processes).chain(&mut self.etcd)
    }
}
