//! One stack on one cluster, or on this machine.

use std::sync::Arc;

use async_trait::async_trait;
use egs_engine::provider::{Accept, Claim, Failure, Progress, Proposal, Reading, Removal, Request, Site};
use egs_engine::{Diagnostic, Key};
use egs_state::Resource;

use crate::claim;
use crate::cluster::Api;
use crate::host::Host;
use crate::types;

#[derive(Clone)]
pub(crate) struct Place {
    pub host: Arc<Host>,
    pub stack: String,
    pub cluster: Option<Arc<Api>>,
}

impl Place {
    pub fn new(host: &Arc<Host>, stack: &str, cluster: Option<Api>) -> Place {
        Place { host: host.clone(), stack: stack.to_owned(), cluster: cluster.map(Arc::new) }
    }

    pub fn api(&self) -> Result<&Arc<Api>, Diagnostic> {
        self.cluster.as_ref().ok_or_else(|| Diagnostic::error("it has no cluster").help("add `cluster:`"))
    }
}

#[async_trait]
impl Site for Place {
    async fn claim(&self, claim: &Claim) -> Result<(), Diagnostic> {
        match &self.cluster {
            Some(api) => claim::write(api, &self.stack, claim).await,
            None => self.host.keeper(&self.stack).await?.write(&self.stack, claim).await,
        }
    }

    async fn release(&self) -> Result<(), Diagnostic> {
        claim::remove(self.api()?, &self.stack).await
    }

    async fn plan(&self, request: &Request) -> Result<Proposal, Failure> {
        types::managed(request.draft.type_name)?.plan(self, request).await
    }

    async fn plan_removal(&self, record: &Resource, key: &Key) -> Result<Removal, Failure> {
        types::managed(&record.type_name)?.plan_removal(self, record, key).await
    }

    async fn read(
        &self,
        request: &Request,
        accept: &Accept<'_>,
        progress: Option<&dyn Progress>,
    ) -> Result<Reading, Failure> {
        types::lookup::read(self.api()?, request, accept, progress).await
    }
}
