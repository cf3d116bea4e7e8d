//! Builds the desired objects of a `manifest` resource: reads its YAML documents, and applies its `overlays`,
//! `patches` and `mirror`.

use std::collections::HashSet;
use std::sync::Arc;

use egs_engine::provider::{Failure, ResourceConfig};
use egs_engine::yaml::{self, Duplicates};
use egs_engine::{Diagnostic, Source, Value};

use super::download::download;
use super::files;
use crate::object::images::{Rewriter, mentions};
use crate::object::{Desired, ObjectKey, PatchOutcome, Patches, check_secret_data};
use crate::os::paths;
use crate::resource::input::{field_error, non_empty_text, text, with_placeholders};
use crate::resource::owned::Member;
use crate::resource::{RemoteSource, RunContext};

const SOURCES: [&str; 6] = ["objects", "yaml", "file", "files", "kustomize", "url"];

fn sources(inputs: &Value) -> Vec<&'static str> {
    SOURCES.into_iter().filter(|field| !inputs.get(field).is_null()).collect()
}

pub(super) fn check_source(inputs: &Value) -> Option<Failure> {
    let help = "give exactly one of `objects`, `yaml`, `file`, `files`, `kustomize` and `url`";
    match (&sources(inputs)[..], text(inputs, "url")) {
        ([], _) => Some(field_error("objects", "it has no objects", help)),
        ([first, second, ..], _) => {
            Some(field_error(second, format!("`{first}` and `{second}` exclude each other"), help))
        }
        (_, Some(url)) if !url.starts_with("https://") && !url.starts_with("http://") => {
            Some(field_error("url", "`url` must begin with https:// or http://", "use `file` for a path"))
        }
        _ => None,
    }
}

/// Returns the objects without downloading anything. Returns `None` if they take a download or a build, or if too
/// many inputs are unknown.
pub(super) fn local(config: &ResourceConfig) -> Result<Option<Vec<Member>>, Failure> {
    let inputs = &config.inputs;
    let documents = if let Some(path) = text(inputs, "file") {
        Source::read(&paths::resolve(&config.dir, path))
            .and_then(|source| parse(&source))
            .map_err(|error| Failure::from(error).field(["file"]))?
    } else if let Some(yaml) = text(inputs, "yaml") {
        let documents = parse(&Source::new("yaml", yaml)).map_err(|error| error_without_snippet(error, "yaml"))?;
        documents
            .into_iter()
            .map(|document| mark_secret_except_name(document, inputs.get("yaml").has_secret()))
            .collect()
    } else if inputs.get("objects").is_list() {
        inputs.get("objects").items().to_vec()
    } else if let Some(documents) = files::local(config)? {
        documents
    } else {
        return Ok(None);
    };
    members(documents, inputs)
}

/// Returns the objects, downloading them if needed. Returns `None` if too many inputs are unknown.
pub(super) async fn all(run: &RunContext, config: &ResourceConfig) -> Result<Option<Vec<Member>>, Failure> {
    if let Some(folder) = text(&config.inputs, "kustomize") {
        let built = files::kustomize(run, &config.dir, folder).await?;
        return members(parse(&built).map_err(|error| error_without_snippet(error, "kustomize"))?, &config.inputs);
    }
    if matches!(files::remote_source(&config.inputs)?, RemoteSource::Git(..)) {
        return members(files::fetch(run, config).await?, &config.inputs);
    }
    let Some(url) = Some(config.inputs.get("url")).filter(|url| url.as_str().is_some()) else { return local(config) };
    let source = download(run, url).await.map_err(|error| Failure::from(error).field(["url"]))?;
    members(parse(&source).map_err(|error| error_without_snippet(error, "url"))?, &config.inputs)
}

/// Returns a warning about the images in `members` that could not be pointed at the `mirror`.
pub(super) async fn unmirrored_images_warning(
    run: &RunContext,
    config: &ResourceConfig,
    members: &[Member],
) -> Result<Option<String>, Failure> {
    let Some(mirror) = non_empty_text(&config.inputs, "mirror") else { return Ok(None) };
    let images = |members: &[Member]| mentions(members.iter().map(|member| &member.desired.body));
    let as_written =
        all(run, &ResourceConfig { inputs: config.inputs.with("mirror", Value::NULL), ..config.clone() }).await?;
    Ok(Rewriter::new(&images(&as_written.unwrap_or_default()), mirror).unmirrored_warning(&images(members)))
}

fn parse(source: &Arc<Source>) -> Result<Vec<Value>, Diagnostic> {
    Ok(yaml::documents(source, Duplicates::LastWins)?.iter().map(yaml::Node::to_value).collect())
}

/// Reports a YAML error at the config's field, without quoting the YAML, which is in no file and may be secret.
fn error_without_snippet(error: Diagnostic, field: &str) -> Failure {
    let line = error.span().map_or(1, |span| span.line());
    field_error(
        field,
        format!("line {line} of its YAML: {}", error.message()),
        error.help_text().unwrap_or("correct it"),
    )
}

/// Marks the document as secret, except for its API version, kind, namespace and name. Text that contains a secret is
/// secret as a whole, but a plan must still name the objects.
fn mark_secret_except_name(document: Value, secret: bool) -> Value {
    if !secret {
        return document;
    }
    let kept = |from: &Value, keys: &[&str]| {
        Value::map(from.entries().filter(|(key, _)| keys.contains(key)).map(|(key, value)| (key, value.clone())))
    };
    let names = kept(&document, &["apiVersion", "kind"])
        .with("metadata", kept(document.get("metadata"), &["name", "namespace"]));
    document.into_secret().merged(&names)
}

fn members(documents: Vec<Value>, inputs: &Value) -> Result<Option<Vec<Member>>, Failure> {
    let field = sources(inputs).first().copied().unwrap_or("objects");
    let overlays = inputs.get("overlays");
    let is_blank = |value: &Value| {
        value.is_unknown() || ["apiVersion", "kind", "metadata"].iter().any(|key| value.get(key).is_unknown())
    };
    let are_known = !overlays.is_unknown() && Patches::have_known_form(inputs.get("patches"));
    if !are_known || documents.iter().chain(overlays.items()).any(is_blank) {
        return Ok(None);
    }
    let mut documents: Vec<Value> = documents.into_iter().flat_map(unpacked).collect();
    // An empty download or file would otherwise plan the deletion of every object.
    if documents.is_empty() && field != "objects" {
        return Err(field_error(
            field,
            format!("`{field}` holds no objects"),
            "check what it holds, or remove the resource",
        ));
    }
    for (position, overlay) in overlays.items().iter().enumerate() {
        apply_overlay(&mut documents, overlay)
            .map_err(|error| Failure::from(error).field(["overlays".to_owned(), position.to_string()]))?;
    }
    let namespace = text(inputs, "namespace").unwrap_or("default");
    let (patches, mut outcome) = (Patches::of(inputs)?, PatchOutcome::default());
    if !patches.is_empty() {
        documents = documents.into_iter().filter_map(|it| patches.apply(it, namespace, &mut outcome)).collect();
        outcome.errors(&patches).into_iter().chain(outcome.unmatched(&patches)).next().map_or(Ok(()), Err)?;
    }
    if let Some(mirror) = non_empty_text(inputs, "mirror") {
        let rewriter = Rewriter::new(&mentions(&Vec::from_iter(documents.iter().map(Value::reveal))), mirror);
        documents = rewriter.rewrite(&Value::list(documents)).items().to_vec();
    }
    let mut seen = HashSet::new();
    let member = |(position, marked): (usize, Value)| {
        let item = (field == "objects").then(|| position.to_string());
        let at = |error: Diagnostic| Failure::from(error).field([field].into_iter().chain(item.as_deref()));
        let metadata = marked.get("metadata");
        if [marked.get("apiVersion"), marked.get("kind"), metadata.get("name"), metadata.get("namespace")]
            .iter()
            .any(|part| part.has_secret())
        {
            return Err(at(Diagnostic::error("an object's kind, namespace and name cannot be secret")
                .help("plans show them, so write them without secrets")));
        }
        let desired = Desired::new(with_placeholders(&marked), namespace).map_err(at)?;
        if metadata.is_known() && !seen.insert(ObjectKey::of(&desired.object)) {
            return Err(at(Diagnostic::error(format!("it holds {} twice", desired.object)).help("remove one")));
        }
        check_secret_data(&desired).map_err(at)?;
        Ok(Member { desired, marked })
    };
    documents.into_iter().enumerate().map(member).collect::<Result<_, _>>().map(Some)
}

/// Returns the items of a `List`, as `kubectl get -o yaml` writes it, or else the document itself.
fn unpacked(document: Value) -> Vec<Value> {
    let is_list = text(&document, "kind").is_some_and(|kind| kind.ends_with("List")) && document.get("items").is_list();
    if is_list { document.get("items").items().to_vec() } else { vec![document] }
}

/// Merges an overlay into the documents that match its kind and name. An overlay without a name applies to all of its
/// kind, or to all. With only one document the name need not match, so an overlay can rename it.
fn apply_overlay(documents: &mut [Value], overlay: &Value) -> Result<(), Diagnostic> {
    let name = |value: &Value| Some((text(value, "kind")?.to_owned(), text(value.get("metadata"), "name")?.to_owned()));
    let kind = text(overlay, "kind");
    let target = name(overlay).filter(|_| documents.len() > 1);
    let fits = |document: &Value| {
        (kind.is_none() || kind == text(document, "kind")) && (target.is_none() || target == name(document))
    };
    if !documents.iter().any(fits) && !documents.is_empty() {
        return Err(Diagnostic::error("this overlay matches none of the objects")
            .help("correct its kind and metadata.name, or leave them out to cover all"));
    }
    documents.iter_mut().filter(|document| fits(document)).for_each(|document| *document = document.merged(overlay));
    // Check the size again, since each matching object now holds a copy of the overlay.
    Value::list(documents.iter().cloned()).check_limits()
}
