//! What a plan will read, as far as the state and the config tell. Asking for it all at once spares the plan a round
//! trip for each link of its longest chain. A wrong guess costs only time.

use std::collections::BTreeSet;
use std::sync::Arc;

use egs_state::Object;
use futures::future;
use futures::stream::{self, StreamExt};

use crate::cluster::{self, Api, ApiError, ErrorKind, Query};
use crate::helm::{LatestRevision, Release};

#[derive(Default)]
pub(crate) struct Prefetch {
    /// For [`cluster::get_metadata`].
    pub glanced: BTreeSet<Object>,
    pub reads: BTreeSet<Read>,
}

#[derive(PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Read {
    /// These take longest, and so go first.
    MetadataIndex(Query),
    Release(Release),
    Metadata(Object),
    Whole(Object),
    List(Query),
}

impl Prefetch {
    pub fn read_ahead(self, api: &Arc<Api>, at_once: usize) {
        let (Prefetch { glanced, mut reads }, mut rolls) = (self, Vec::new());
        for alike in cluster::by_kind_and_namespace(&glanced) {
            match cluster::index_query_for(&alike) {
                Some(query) => rolls.push(query),
                None => reads.extend(alike.into_iter().cloned().map(Read::Metadata)),
            }
        }
        reads.extend(rolls.iter().cloned().map(Read::MetadataIndex));
        let reader = api.clone();
        api.begin_planning(rolls, async move {
            let outcomes = stream::iter(reads).map(|read| read.gets_through(&reader)).buffer_unordered(at_once);
            // Whoever needs a read reports its failure.
            outcomes.all(future::ready).await;
        });
    }
}

impl Read {
    async fn gets_through(self, api: &Api) -> bool {
        let outcome = match &self {
            Read::MetadataIndex(query) => api.roll(query).await.map(drop),
            Read::Release(release) => return LatestRevision::read(api, release).await.is_ok(),
            Read::Metadata(object) => api.metadata(object).await.map(drop),
            Read::Whole(object) => api.get(object).await.map(drop),
            Read::List(query) => api.list(query).await.map(drop),
        };
        !outcome.is_err_and(|error: ApiError| error.kind() == ErrorKind::Unreachable)
    }
}
