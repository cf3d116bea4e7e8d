//! Reads a long list one page at a time, so that its size does not decide how much memory egs needs.

use serde_json::Value as Json;

use super::{Api, ApiError, JSON, Query, absent_as_none};

const PAGE_SIZE: usize = 250;

impl Api {
    /// Lists the objects that match `query` and the field selector `fields`, and returns what `keep` makes of each. No
    /// page is cached. A kind that is not served has no objects.
    pub async fn list_paged<T>(
        &self,
        query: &Query,
        fields: Option<&str>,
        mut keep: impl FnMut(&Json) -> Option<T>,
    ) -> Result<Vec<T>, ApiError> {
        let (mut kept, mut next) = (Vec::new(), None);
        loop {
            let mut parameters = query.parameters();
            parameters.extend(fields.map(|fields| ("fieldSelector", fields.to_owned())));
            parameters.extend([("limit", PAGE_SIZE.to_string())].into_iter().chain(next));
            let page = async { self.read_uncached(self.path(query, None, &parameters).await?, JSON).await };
            let Some(page) = absent_as_none(page.await)? else { return Ok(kept) };
            kept.extend(crate::object::each(&page["items"]).filter_map(&mut keep));
            match page["metadata"]["continue"].as_str().filter(|token| !token.is_empty()) {
                Some(token) => next = Some(("continue", token.to_owned())),
                None => return Ok(kept),
            }
        }
    }
}
