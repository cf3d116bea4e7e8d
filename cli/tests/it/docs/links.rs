//! Every relative link in the repository's Markdown must lead to a file, and every anchor to a heading.

use std::fs;
use std::path::Path;

use pulldown_cmark::{Event, LinkType, Options, Parser, Tag, TagEnd};

use crate::review::in_repository;
use crate::support::Project;

fn parse(markdown: &str) -> Parser<'_> {
    Parser::new_ext(markdown, Options::ENABLE_TABLES)
}

/// Returns the anchors that GitHub gives to a page's headings.
fn anchors(markdown: &str) -> Vec<String> {
    let (mut anchors, mut heading) = (Vec::new(), String::new());
    for event in parse(markdown) {
        match event {
            Event::Start(Tag::Heading { .. }) => heading.clear(),
            Event::Text(text) | Event::Code(text) => heading += &text,
            Event::End(TagEnd::Heading(_)) => {
                let mut stem = heading.to_lowercase().replace(' ', "-");
                stem.retain(|character| character.is_alphanumeric() || "-_".contains(character));
                let mut candidates = [stem.clone()].into_iter().chain((1..).map(|number| format!("{stem}-{number}")));
                anchors.push(candidates.find(|candidate| !anchors.contains(candidate)).unwrap());
            }
            _ => {}
        }
    }
    anchors
}

fn relative_links(markdown: &str) -> Vec<String> {
    let links = parse(markdown).filter_map(|event| match event {
        Event::Start(Tag::Link { link_type: LinkType::Email, .. }) => None,
        Event::Start(Tag::Link { dest_url, .. } | Tag::Image { dest_url, .. }) => Some(dest_url.into_string()),
        _ => None,
    });
    links.filter(|link| !link.contains("://") && !link.starts_with("mailto:")).collect()
}

fn broken_links(page: &Path) -> Vec<String> {
    let works = |link: &str| {
        let (path, anchor) = link.split_once('#').map_or((link, None), |(path, anchor)| (path, Some(anchor)));
        let target = if path.is_empty() { page.to_owned() } else { page.with_file_name(path) };
        match anchor {
            Some(anchor) => fs::read_to_string(target).is_ok_and(|text| anchors(&text).iter().any(|it| it == anchor)),
            None => target.exists(),
        }
    };
    relative_links(&fs::read_to_string(page).unwrap()).into_iter().filter(|link| !works(link)).collect()
}

#[test]
fn no_link_is_broken() {
    let mut git = std::process::Command::new("git");
    git.args(["ls-files", "-z", "*.md"]).current_dir(in_repository(""));
    let listed = git.output().unwrap();
    let pages = Vec::from_iter(str::from_utf8(&listed.stdout).unwrap().split_terminator('\0'));
    assert!(pages.contains(&"README.md"), "git did not list the pages: {listed:?}");

    let mut broken = Vec::new();
    for page in pages {
        broken.extend(broken_links(&in_repository(page)).iter().map(|link| format!("{page}: {link}")));
    }
    assert!(broken.is_empty(), "these links are broken:\n{}", broken.join("\n"));
}

#[test]
fn a_missing_file_image_or_heading_is_a_broken_link() {
    let project = Project::new();
    project.write("other.md", "# The `--push` flag\n# Twice\n# Twice\n```sh\n# Comment\n```\n");
    project.write(
        "folder/page.md",
        "# Top\n[a](#top) [b](../other.md#the---push-flag) [c](../other.md#twice-1) [d](https://example.com/a#b)\n\n\
         | Broken |\n|---|\n| [e](other.md) ![f](lost.png) [g](#twice) [h](../other.md#comment) |\n",
    );
    assert_eq!(
        broken_links(&project.path("folder/page.md")),
        ["other.md", "lost.png", "#twice", "../other.md#comment"]
    );
}
