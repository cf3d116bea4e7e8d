//! Points a chart's images at the mirror, whatever its values are called.

use std::sync::Arc;

use egs_engine::Diagnostic;

use super::preview::{Preview, Renderer};
use crate::helm::{Package, Rendered};
use crate::object::images::{Mention, Rewriter, mentions};

pub(super) struct Mirrored {
    /// A copy whose templates rewrite their own output, unless the chart will do as it is. Unlike a post-renderer, that
    /// reaches the hooks too.
    pub package: Option<Arc<Package>>,
    pub preview: Preview,
    pub warning: Option<String>,
}

fn images_of(rendered: &Rendered) -> Vec<Mention> {
    mentions(rendered.all().chain(&rendered.delete_hooks).map(|desired| &desired.body))
}

impl Renderer<'_> {
    /// The preview of what is to be installed.
    pub async fn mirrored(&self) -> Result<Mirrored, Diagnostic> {
        let as_it_is = |preview| Ok(Mirrored { package: None, preview, warning: None });
        let Some(mirror) = &self.spec.mirror else { return as_it_is(self.preview().await?) };
        let rewriter = Rewriter::new(&images_of(&self.first_render().await?), mirror);
        if rewriter.is_idle() {
            return as_it_is(self.preview().await?);
        }
        let rules = rewriter.clone();
        let package = self.package.wrapping(move |inner| rules.around(inner)).await?;
        let preview = Renderer { package: &package, ..*self }.preview().await.map_err(|error| {
            error.within("it renders, but not with `mirror`; give it `mirror: \"\"`, and its images by its values")
        })?;
        let warning = rewriter.strays(&images_of(&preview.rendered));
        Ok(Mirrored { package: Some(Arc::new(package)), preview, warning })
    }
}
