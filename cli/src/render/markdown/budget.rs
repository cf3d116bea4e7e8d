//! Fits a Markdown plan into the size limit of a pull request comment. The plan is built from self-contained blocks,
//! each in several lengths, so shortening it never breaks the markup.

use std::collections::BTreeMap;

use crate::render::verdict::{UNCOMPARED, UNREACHABLE};
use crate::render::words::count;

/// The bytes reserved for the notices that [`omissions`] and [`unlisted`] write.
const NOTICE_BYTES: usize = 480;

/// The sections of the comment, in the order in which they are written.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Section {
    Unreachable,
    Destructive,
    Uncompared,
    Table,
    Effects,
    Warnings,
    Diffs,
    /// The lists of objects of newly created resources.
    Contents,
    Graph,
}

/// The order in which space is handed out. Each entry lets a section's blocks grow up to the variant with that index.
const PRIORITIES: [(Section, usize); 17] = [
    (Section::Destructive, 0),
    (Section::Unreachable, 0),
    (Section::Table, 0),
    (Section::Uncompared, 0),
    (Section::Destructive, 1),
    (Section::Destructive, 2),
    (Section::Table, 1),
    (Section::Uncompared, 1),
    (Section::Effects, 0),
    (Section::Warnings, 0),
    (Section::Diffs, 1),
    (Section::Diffs, 2),
    (Section::Effects, 1),
    (Section::Graph, 0),
    (Section::Diffs, 3),
    (Section::Contents, 0),
    (Section::Contents, 3),
];

/// One block of Markdown, such as a table row or a diff.
pub struct Block {
    pub section: Section,
    /// The block's alternative texts, from the shortest to the complete one.
    pub variants: Vec<String>,
    /// How many resources the block describes.
    pub resources: usize,
}

impl Section {
    fn opening(self) -> String {
        match self {
            Section::Unreachable => return format!("\n#### {UNREACHABLE}\n\n"),
            Section::Uncompared => return format!("\n#### {UNCOMPARED}\n\n"),
            Section::Destructive => "\n#### Destructive changes\n\n",
            Section::Table => {
                "\n#### Changes\n\n| Cluster | Resource | Action | Objects | Why |\n|---|---|---|---|---|\n"
            }
            Section::Effects => "\n#### Effects\n\n",
            Section::Warnings => "\n#### Warnings\n\n",
            Section::Diffs | Section::Contents => "",
            Section::Graph => "\n#### Order\n\n",
        }
        .to_owned()
    }
}

/// Returns the comment in under `limit` bytes, which is also under `limit` characters however GitHub or GitLab counts
/// them.
pub fn fit(header: &str, blocks: &[Block], limit: usize) -> String {
    let whole = Vec::from_iter(blocks.iter().map(|block| block.variants.len().checked_sub(1)));
    let text = write(header, blocks, &whole, limit);
    if text.len() < limit {
        return text;
    }
    let mut chosen: Vec<Option<usize>> = vec![None; blocks.len()];
    let mut room = limit.saturating_sub(header.len() + NOTICE_BYTES + 1);
    for (section, max_variant) in PRIORITIES {
        let members = Vec::from_iter((0..blocks.len()).filter(|at| blocks[*at].section == section));
        let mut is_open = members.iter().any(|at| chosen[*at].is_some());
        for at in members {
            let variants = &blocks[at].variants;
            let available = (room + chosen[at].map_or(0, |variant| variants[variant].len()))
                .saturating_sub(if is_open { 0 } else { section.opening().len() });
            let Some(variant) =
                (0..variants.len().min(max_variant + 1)).rfind(|variant| variants[*variant].len() <= available)
            else {
                continue;
            };
            (chosen[at], room, is_open) = (Some(variant), available - variants[variant].len(), true);
        }
    }
    write(header, blocks, &chosen, limit)
}

/// Joins the blocks. `chosen` has the index of each block's variant, or `None` if the block is left out.
fn write(header: &str, blocks: &[Block], chosen: &[Option<usize>], limit: usize) -> String {
    let mut sections: BTreeMap<Section, String> = BTreeMap::new();
    let variants = blocks
        .iter()
        .zip(chosen)
        .filter_map(|(block, variant)| Some((block.section, block.variants[(*variant)?].clone())));
    for (section, text) in variants.chain(unlisted(blocks, chosen).map(|line| (Section::Destructive, line))) {
        *sections.entry(section).or_insert_with(|| section.opening()) += &text;
    }
    [header.to_owned(), omissions(blocks, chosen, limit)].into_iter().chain(sections.into_values()).collect()
}

fn dropped<'a>(blocks: &'a [Block], chosen: &'a [Option<usize>], of: Section) -> impl Iterator<Item = &'a Block> {
    blocks
        .iter()
        .zip(chosen)
        .filter(move |(block, variant)| block.section == of && variant.is_none())
        .map(|(block, _)| block)
}

/// Returns the line that counts the destructive changes that did not fit.
fn unlisted(blocks: &[Block], chosen: &[Option<usize>]) -> Option<String> {
    let number: usize = dropped(blocks, chosen, Section::Destructive).map(|block| block.resources).sum();
    (number > 0).then(|| format!("- **Not listed for lack of room: {}**\n", count(number, "destructive change")))
}

/// Returns the notice that says what was left out or cut short, or an empty string if nothing was.
fn omissions(blocks: &[Block], chosen: &[Option<usize>], limit: usize) -> String {
    let nouns = [
        (Section::Unreachable, "unreachable cluster"),
        (Section::Uncompared, "uncompared resource"),
        (Section::Table, "row"),
        (Section::Effects, "effect"),
        (Section::Warnings, "warning"),
        (Section::Diffs, "diff"),
        (Section::Contents, "object list"),
        (Section::Graph, "graph"),
    ];
    let numbers = nouns.iter().map(|(section, noun)| (dropped(blocks, chosen, *section).count(), noun));
    let left_out = Vec::from_iter(numbers.filter(|(number, _)| *number > 0).map(|(number, noun)| count(number, noun)));
    let is_cut = |(block, variant): &(&Block, &Option<usize>)| {
        variant.is_some_and(|it| block.variants.last() != Some(&block.variants[it]))
    };
    let cut = blocks.iter().zip(chosen).filter(is_cut).count();
    let mut notice = String::new();
    notice.extend((!left_out.is_empty()).then(|| format!(" Left out: {}.", left_out.join(", "))));
    notice.extend((cut > 0).then(|| format!(" Cut short: {}.", count(cut, "part"))));
    if notice.is_empty() && chosen.iter().all(Option::is_some) {
        return notice;
    }
    format!("\n> **Shortened to stay under {limit} characters.**{notice} `--format html` shows all of it.\n")
}
