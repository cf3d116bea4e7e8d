//! `egs images`, which lists the container images that the config needs, or copies them to a mirror registry.

use std::io::{self, Read};

use egs_engine::Diagnostic;
use egs_engine::schema::Shape;
use egs_providers::inspect::images::{self, Copied, Copier, Image, Inventory, Login};
use futures::{StreamExt, stream};
use serde_json::json;

use crate::args::{Format, ImagesArgs};
use crate::exit::{Exit, Outcome};
use crate::layout::Layout;
use crate::render;
use crate::render::words::count;
use crate::stack::{Scope, Stack};
use crate::ui::Ui;

const COPIES_AT_ONCE: usize = 4;
const MAX_PASSWORD_BYTES: u64 = 1 << 20;

pub async fn run(layout: &Layout, args: &ImagesArgs, ui: &Ui) -> Outcome {
    let mirror = args.push.as_deref().map(registry).transpose()?;
    let invalid =
        |name| Diagnostic::error(format!("`{name}` is not the name of an image")).help("write it as in nginx:1.27");
    let extra: Vec<Image> =
        args.also.iter().map(|it| Image::parse(it).ok_or_else(|| invalid(it))).collect::<Result<_, _>>()?;
    let login = args.username.clone().map(login).transpose()?;
    let stack = Stack::load(layout, &args.overrides, None, Scope::Resources, ui).await?;
    ui.report(&stack.warnings);
    // Pin the charts in `egs.lock`, so that a later plan uses the same charts and therefore the same images.
    stack.provider.save_new_pins().await?;
    let spinner = ui.spinner("Rendering");
    let mut inventory = stack.provider.images(&stack.config).await;
    drop(spinner);
    inventory.images.retain(|image, _| !args.except.iter().any(|text| image.to_string().contains(text)));
    extra.into_iter().for_each(|image| _ = inventory.images.entry(image).or_default());
    ui.report(&inventory.unlisted_image_warnings());
    let Inventory { images, gaps } = inventory;
    let all = Vec::from_iter(images.keys().cloned());

    let lines = |line: &dyn Fn(&Image) -> String| String::from_iter(images.keys().map(|image| line(image) + "\n"));
    let mut errors = gaps;
    match (&mirror, args.format) {
        (Some(mirror), _) if args.dry_run => {
            images::check_names(&all, mirror)?;
            ui.print(&lines(&|image| format!("{image} -> {}", image.in_mirror(mirror))))?
        }
        (Some(mirror), _) => {
            errors.extend(push(&all, mirror, &Copier::new(&all, mirror, login, args.plain_http)?, ui).await?);
        }
        (None, Format::Text) => ui.print(&lines(&Image::to_string))?,
        (None, Format::Json) => {
            let entries =
                images.iter().map(|(image, resources)| json!({"image": image.to_string(), "resources": resources}));
            ui.print(&render::json(&json!({"complete": errors.is_empty(), "images": Vec::from_iter(entries)}))?)?;
        }
    }
    if errors.is_empty() { Ok(Exit::Success) } else { Err(errors) }
}

fn registry(text: &str) -> Result<String, Diagnostic> {
    let checked = Shape::Registry.check("--push", &text.into())?.to_text().filter(|text| !text.is_empty());
    checked.ok_or_else(|| Diagnostic::error("--push names no registry").help("write it as in registry.example.com/egs"))
}

fn login(username: String) -> Result<Login, Diagnostic> {
    let mut text = String::new();
    let read = io::stdin().take(MAX_PASSWORD_BYTES).read_to_string(&mut text);
    let password = read.ok().map(|_| text.trim_end_matches(['\r', '\n']).to_owned()).filter(|it| !it.is_empty());
    let missing = || Diagnostic::error("standard input holds no password").help("pipe it in");
    Ok(Login { username, password: password.ok_or_else(missing)? })
}

/// Copies the images to the mirror, and returns the errors. A failed image does not stop the others.
async fn push(images: &[Image], mirror: &str, copier: &Copier, ui: &Ui) -> Result<Vec<Diagnostic>, Diagnostic> {
    let bar = ui.bar(Some(images.len() as u64), "  {bar:32.cyan/dim} {pos} of {len} images {elapsed:.dim}");
    let mut copies =
        stream::iter(images).map(async |image| (image, copier.copy(image).await)).buffer_unordered(COPIES_AT_ONCE);
    let mut errors = Vec::new();
    while let Some((image, outcome)) = copies.next().await {
        bar.inc(1);
        match outcome {
            Ok(Copied::Now) => ui.print(&format!("copied   {}\n", image.in_mirror(mirror)))?,
            Ok(Copied::Already) => ui.print(&format!("present  {}\n", image.in_mirror(mirror)))?,
            Err(error) => errors.push(error),
        }
    }
    drop(bar);
    let done = images.len() - errors.len();
    ui.note(&format!(
        "The mirror has {done} of {}. A config takes them from there with `mirror: {mirror}`.",
        count(images.len(), "image")
    ));
    Ok(errors)
}
