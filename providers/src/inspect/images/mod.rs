//! Implements `egs images`, which lists the container images of a stack and copies them to a mirror.

mod copy;

use std::collections::{BTreeMap, BTreeSet};

use egs_engine::{Config, Diagnostic, Provider, StaticResource, Value};
use futures::{StreamExt, stream};

pub use self::copy::{Copied, Copier, Login, check_names};
use crate::object::PLACEHOLDER;
pub use crate::object::images::Image;
use crate::object::images::{Mention, mentions};
use crate::resource;
use crate::resource::RunContext;

const RENDERS_AT_ONCE: usize = 4;

/// The images that a config uses.
#[derive(Default)]
pub struct Inventory {
    /// Each image, with the addresses of the resources that use it.
    pub images: BTreeMap<Image, BTreeSet<String>>,
    /// An error for each resource whose images could not all be found.
    pub gaps: Vec<Diagnostic>,
}

impl Inventory {
    /// Returns warnings about operators that run an image which appears in no rendered object.
    pub fn unlisted_image_warnings(&self) -> Vec<Diagnostic> {
        let has = |end: &str| self.images.keys().any(|image| image.repository().ends_with(end));
        let envoy = Diagnostic::warning("Envoy Gateway starts a proxy whose image no object names")
            .help("name it in the `gateway` module's `proxy_image`, or in your own EnvoyProxy");
        let is_driver = |image: &Image| image.repository().ends_with("nvidia/driver");
        let has_os_suffix = |image: &Image| image.to_string().rsplit(':').next().is_some_and(|tag| tag.contains('-'));
        let driver = Diagnostic::warning("the GPU Operator adds each node's system to the tag of its driver's image")
            .help("leave that out with --except /driver:, and name the real ones with --also");
        let lacks_proxy = has("envoyproxy/gateway") && !has("/envoy");
        let lacks_driver = self.images.keys().any(|image| is_driver(image) && !has_os_suffix(image));
        lacks_proxy.then_some(envoy).into_iter().chain(lacks_driver.then_some(driver)).collect()
    }
}

/// Finds the images of all resources without connecting to a cluster. The images have their original names, whatever
/// the config's `mirror` is.
pub(crate) async fn inventory(run: &RunContext, provider: &dyn Provider, config: &Config) -> Inventory {
    let resources = config.static_resources().filter(|static_resource| !static_resource.is_skipped());
    let mut found = stream::iter(resources)
        .map(|static_resource| of_resource(run, provider, static_resource))
        .buffered(RENDERS_AT_ONCE);
    let mut inventory = Inventory::default();
    while let Some((static_resource, mentions)) = found.next().await {
        let gap = |why: &str| {
            let error = Diagnostic::error(why).help("write those inputs out, or name its images with --also");
            static_resource.explain(error.into())
        };
        match mentions {
            Err(error) => inventory.gaps.push(error),
            Ok(None) => inventory.gaps.push(gap("its objects cannot be rendered without the clusters")),
            Ok(Some(mentions)) => {
                let (unknown, known): (Vec<_>, Vec<_>) =
                    mentions.into_iter().partition(|it| it.image.to_string().contains(PLACEHOLDER));
                inventory
                    .gaps
                    .extend(unknown.first().map(|_| gap("one of its images depends on a value from the clusters")));
                for Mention { image, .. } in known {
                    inventory.images.entry(image).or_default().insert(static_resource.address().to_string());
                }
            }
        }
    }
    inventory
}

async fn of_resource<'a>(
    run: &RunContext,
    provider: &dyn Provider,
    mut static_resource: StaticResource<'a>,
) -> (StaticResource<'a>, Result<Option<Vec<Mention>>, Diagnostic>) {
    let found = async {
        let kind =
            resource::named(static_resource.config.type_name).map_err(|failure| static_resource.explain(failure))?;
        if !kind.may_run_images() {
            return Ok(Some(Vec::new()));
        }
        static_resource.read_secrets(&["helm_flags", "yaml"], provider).await?;
        resource::read_source_secrets(run, provider, &mut static_resource).await?;
        static_resource.config.inputs = static_resource.config.inputs.with("mirror", Value::NULL);
        let objects =
            kind.objects(run, &static_resource.config).await.map_err(|failure| static_resource.explain(failure))?;
        Ok(objects.map(|objects| mentions(objects.iter().map(|desired| &desired.body))))
    };
    let found = found.await;
    (static_resource, found)
}
