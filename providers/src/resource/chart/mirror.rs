//! Rewrites a chart's image references to point at the registry in `mirror`, without knowing which values set them.

use std::sync::Arc;

use egs_engine::Diagnostic;

use super::preview::{Preview, Renderer};
use crate::helm::{Package, Rendered};
use crate::object::Patches;
use crate::object::images::{Mention, Rewriter, mentions};

/// A chart's render with its images pointed at the mirror.
pub(super) struct Mirrored {
    /// A copy of the chart whose templates rewrite their own output, or `None` if nothing needs rewriting. Unlike a
    /// post-renderer, this also covers the hooks.
    pub package: Option<Arc<Package>>,
    pub preview: Preview,
    /// A warning about the images that could not be pointed at the mirror.
    pub warning: Option<String>,
}

fn images_of(rendered: &Rendered) -> Vec<Mention> {
    let later_hooks = [&rendered.delete_hooks, &rendered.rollback_hooks, &rendered.install_hooks].into_iter().flatten();
    mentions(rendered.all().chain(later_hooks).map(|desired| &desired.body))
}

/// Copies of a chart and of its patches, in which the images are those in the mirror.
struct MirroredInputs {
    package: Package,
    patches: Patches,
    rewriter: Rewriter,
}

fn only_without_mirror(error: Diagnostic) -> Diagnostic {
    error.within("the chart renders only without `mirror`; give it `mirror: \"\"`, and set its images in its values")
}

impl Renderer<'_> {
    /// Renders the chart as it will be installed, using the mirror if one is set.
    pub async fn mirrored(&self) -> Result<Mirrored, Diagnostic> {
        let Some(MirroredInputs { package, patches, rewriter }) = self.mirrored_inputs().await? else {
            return Ok(Mirrored { package: None, preview: self.preview().await?, warning: None });
        };
        let preview = Renderer { package: &package, patches: &patches, ..*self }.preview().await;
        let preview = preview.map_err(only_without_mirror)?;
        let warning = rewriter.unmirrored_warning(&images_of(&preview.rendered));
        Ok(Mirrored { package: Some(Arc::new(package)), preview, warning })
    }

    /// Returns the same objects as [`Renderer::mirrored`], but skips the renders that classify their fields.
    pub async fn mirrored_objects(&self) -> Result<Rendered, Diagnostic> {
        let Some(MirroredInputs { package, patches, .. }) = &self.mirrored_inputs().await? else {
            return self.first_render().await;
        };
        Renderer { package, patches, ..*self }.first_render().await.map_err(only_without_mirror)
    }

    async fn mirrored_inputs(&self) -> Result<Option<MirroredInputs>, Diagnostic> {
        let Some(mirror) = &self.spec.mirror else { return Ok(None) };
        let rewriter = Rewriter::new(&images_of(&self.first_render().await?), mirror);
        if rewriter.is_empty() {
            return Ok(None);
        }
        let rules = rewriter.clone();
        let package = self.package.with_wrapped_templates(move |inner| rules.wrapper_template(inner)).await?;
        Ok(Some(MirroredInputs { package, patches: self.patches.map(|value| rewriter.rewrite(value)), rewriter }))
    }
}
