//! Reads ahead what a plan is likely to read, judging by the state and the config.
//!
//! Sending all the reads at once saves a round trip for each resource in the longest dependency chain. A wrong guess
//! only costs time.

use std::collections::BTreeSet;
use std::sync::Arc;

use egs_state::Object;
use futures::future;
use futures::stream::{self, StreamExt};

use crate::cluster::{self, Api, ApiError, ErrorKind, Query};
use crate::helm::{LatestRevision, Release};

/// The reads to send to one cluster before planning starts.
#[derive(Default)]
pub(crate) struct Prefetch {
    /// The objects whose metadata [`cluster::get_metadata`] will be asked for.
    pub metadata_of: BTreeSet<Object>,
    pub reads: BTreeSet<Read>,
}

/// One read. Reads are sent in the order of the variants.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Read {
    /// A list of the metadata of many objects of one kind. Lists of this sort take longest, so they are sent first.
    MetadataIndex(Query),
    /// The latest revision of a Helm release.
    Release(Release),
    Metadata(Object),
    /// One object with its full body.
    FullObject(Object),
    List(Query),
}

impl Prefetch {
    pub fn read_ahead(self, api: &Arc<Api>, concurrency: usize) {
        let (Prefetch { metadata_of, mut reads }, mut index_queries) = (self, Vec::new());
        for group in cluster::by_kind_and_namespace(&metadata_of) {
            match cluster::index_query_for(&group) {
                Some(query) => index_queries.push(query),
                None => reads.extend(group.into_iter().cloned().map(Read::Metadata)),
            }
        }
        reads.extend(index_queries.iter().cloned().map(Read::MetadataIndex));
        let reader = api.clone();
        api.begin_planning(index_queries, async move {
            let outcomes = stream::iter(reads).map(|read| read.send(&reader)).buffer_unordered(concurrency);
            // Prefetching stops at the first sign of an unreachable cluster. The code that needs a read reports its
            // error.
            outcomes.all(future::ready).await;
        });
    }
}

impl Read {
    /// Sends the read. Returns `false` if the cluster is unreachable, or if a release cannot be read.
    async fn send(self, api: &Api) -> bool {
        let outcome = match &self {
            Read::MetadataIndex(query) => api.metadata_index(query).await.map(drop),
            Read::Release(release) => return LatestRevision::read(api, release).await.is_ok(),
            Read::Metadata(object) => api.metadata(object).await.map(drop),
            Read::FullObject(object) => api.get(object).await.map(drop),
            Read::List(query) => api.list(query).await.map(drop),
        };
        !outcome.is_err_and(|error: ApiError| error.kind() == ErrorKind::Unreachable)
    }
}
