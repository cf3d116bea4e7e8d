//! Fits a Markdown plan into the size limit of a pull request comment. The plan is built from self-contained blocks,
//! each in several lengths, so shortening it never breaks the markup.

use std::collections::BTreeMap;

use self::Grant::{Leftover, UpTo};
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

/// One step in handing out the space.
enum Grant {
    /// Each block of the section may grow up to the variant with this index.
    UpTo(Section, usize),
    /// The section's shortened blocks share the space that is left, and grow part of the way to their next variants.
    Leftover(Section),
}

/// The order in which space is handed out.
const PRIORITIES: [Grant; 20] = [
    UpTo(Section::Destructive, 0),
    UpTo(Section::Unreachable, 0),
    UpTo(Section::Table, 0),
    UpTo(Section::Uncompared, 0),
    UpTo(Section::Destructive, 1),
    UpTo(Section::Destructive, 2),
    UpTo(Section::Table, 1),
    UpTo(Section::Uncompared, 1),
    UpTo(Section::Effects, 0),
    UpTo(Section::Warnings, 0),
    UpTo(Section::Diffs, 0),
    UpTo(Section::Diffs, 1),
    UpTo(Section::Diffs, 2),
    UpTo(Section::Effects, 1),
    UpTo(Section::Graph, 0),
    UpTo(Section::Diffs, 3),
    UpTo(Section::Contents, 0),
    Leftover(Section::Diffs),
    UpTo(Section::Contents, 3),
    Leftover(Section::Contents),
];

/// One block of Markdown, such as a table row or a diff.
pub struct Block<'a> {
    pub section: Section,
    /// The block's alternative texts, from the shortest to the complete one.
    pub variants: Vec<String>,
    /// How many resources the block describes.
    pub resources: usize,
    pub partial: Option<Partial<'a>>,
}

/// Writes the texts that lie between two variants of a diff, which may differ in size by thousands of objects.
pub struct Partial<'a> {
    pub objects: usize,
    /// Takes a variant's index and a number. Returns that variant, with that many objects shown as in the next one.
    pub write: Box<dyn Fn(usize, usize) -> String + 'a>,
}

impl Block<'_> {
    pub fn new(section: Section, variants: Vec<String>, resources: usize) -> Self {
        Block { section, variants, resources, partial: None }
    }

    /// Lengthens a variant by up to `room` bytes, and returns how many it took.
    fn grow(&mut self, variant: usize, room: usize) -> usize {
        let Some(Partial { objects, write }) = &self.partial else { return 0 };
        let before = self.variants[variant].len();
        let fitting =
            Vec::from_iter(1..=*objects).partition_point(|shown| write(variant, *shown).len() <= before + room);
        let text = write(variant, fitting);
        if !(before..=before + room).contains(&text.len()) {
            return 0;
        }
        self.variants[variant] = text;
        self.variants[variant].len() - before
    }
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
pub fn fit(header: &str, blocks: &mut [Block], limit: usize) -> String {
    let whole = Vec::from_iter(blocks.iter().map(|block| block.variants.len().checked_sub(1)));
    let text = write(header, blocks, &whole, limit);
    if text.len() < limit {
        return text;
    }
    let mut chosen: Vec<Option<usize>> = vec![None; blocks.len()];
    let mut room = limit.saturating_sub(header.len() + NOTICE_BYTES + 1);
    for grant in PRIORITIES {
        room = match grant {
            UpTo(section, max_variant) => choose(blocks, &mut chosen, section, max_variant, room),
            Leftover(section) => share_leftover(blocks, &chosen, section, room),
        };
    }
    write(header, blocks, &chosen, limit)
}

/// Gives each block of a section its longest variant that fits, up to `max_variant`. Returns the room that is left.
fn choose(
    blocks: &[Block],
    chosen: &mut [Option<usize>],
    section: Section,
    max_variant: usize,
    mut room: usize,
) -> usize {
    let members = Vec::from_iter((0..blocks.len()).filter(|at| blocks[*at].section == section));
    let mut has_heading = members.iter().any(|at| chosen[*at].is_some());
    for at in members {
        let variants = &blocks[at].variants;
        let heading = if has_heading { 0 } else { section.opening().len() };
        let available = (room + chosen[at].map_or(0, |variant| variants[variant].len())).saturating_sub(heading);
        let fits = |variant: &usize| variants[*variant].len() <= available;
        if let Some(variant) = (0..variants.len().min(max_variant + 1)).rfind(fits) {
            (chosen[at], room, has_heading) = (Some(variant), available - variants[variant].len(), true);
        }
    }
    room
}

/// Divides `room` evenly among a section's shortened blocks. Returns the room that is left.
fn share_leftover(blocks: &mut [Block], chosen: &[Option<usize>], section: Section, mut room: usize) -> usize {
    let included = blocks.iter_mut().zip(chosen).filter_map(|(block, variant)| Some((block, (*variant)?)));
    let mut shortened = Vec::from_iter(
        included.filter(|(block, variant)| block.section == section && variant + 1 < block.variants.len()),
    );
    shortened.reverse();
    while let Some((block, variant)) = shortened.pop() {
        room -= block.grow(variant, room / (shortened.len() + 1));
    }
    room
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

fn dropped<'a>(
    blocks: &'a [Block<'a>],
    chosen: &'a [Option<usize>],
    of: Section,
) -> impl Iterator<Item = &'a Block<'a>> {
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
