//! Fits a Markdown plan into the size limit of a pull request comment. The plan is built from self-contained blocks,
//! each in several lengths, so shortening it never breaks the markup.

use std::collections::BTreeMap;

use crate::render::verdict::{UNCOMPARED, UNREACHABLE};
use crate::render::words::count;

/// The bytes reserved for the notices that [`omissions`] and [`unlisted`] write.
const NOTICES: usize = 480;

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
const CLAIMS: [(Section, usize); 17] = [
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
pub struct Piece {
    pub section: Section,
    /// The block's alternative texts, from the shortest to the complete one.
    pub forms: Vec<String>,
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
pub fn fit(head: &str, pieces: &[Piece], limit: usize) -> String {
    let whole = Vec::from_iter(pieces.iter().map(|piece| piece.forms.len().checked_sub(1)));
    let text = write(head, pieces, &whole, limit);
    if text.len() < limit {
        return text;
    }
    let mut chosen: Vec<Option<usize>> = vec![None; pieces.len()];
    let mut room = limit.saturating_sub(head.len() + NOTICES + 1);
    for (section, most) in CLAIMS {
        let members = Vec::from_iter((0..pieces.len()).filter(|at| pieces[*at].section == section));
        let mut is_open = members.iter().any(|at| chosen[*at].is_some());
        for at in members {
            let forms = &pieces[at].forms;
            let available = (room + chosen[at].map_or(0, |form| forms[form].len())).saturating_sub(if is_open {
                0
            } else {
                section.opening().len()
            });
            let Some(form) = (0..forms.len().min(most + 1)).rfind(|form| forms[*form].len() <= available) else {
                continue;
            };
            (chosen[at], room, is_open) = (Some(form), available - forms[form].len(), true);
        }
    }
    write(head, pieces, &chosen, limit)
}

/// Joins the blocks. `chosen` has the index of each block's variant, or `None` if the block is left out.
fn write(head: &str, pieces: &[Piece], chosen: &[Option<usize>], limit: usize) -> String {
    let mut sections: BTreeMap<Section, String> = BTreeMap::new();
    let forms =
        pieces.iter().zip(chosen).filter_map(|(piece, form)| Some((piece.section, piece.forms[(*form)?].clone())));
    for (section, text) in forms.chain(unlisted(pieces, chosen).map(|line| (Section::Destructive, line))) {
        *sections.entry(section).or_insert_with(|| section.opening()) += &text;
    }
    [head.to_owned(), omissions(pieces, chosen, limit)].into_iter().chain(sections.into_values()).collect()
}

fn dropped<'a>(pieces: &'a [Piece], chosen: &'a [Option<usize>], of: Section) -> impl Iterator<Item = &'a Piece> {
    pieces.iter().zip(chosen).filter(move |(piece, form)| piece.section == of && form.is_none()).map(|(piece, _)| piece)
}

/// Returns the line that counts the destructive changes that did not fit.
fn unlisted(pieces: &[Piece], chosen: &[Option<usize>]) -> Option<String> {
    let number: usize = dropped(pieces, chosen, Section::Destructive).map(|piece| piece.resources).sum();
    (number > 0).then(|| format!("- **Not listed for lack of room: {}**\n", count(number, "destructive change")))
}

/// Returns the notice that says what was left out or cut short, or an empty string if nothing was.
fn omissions(pieces: &[Piece], chosen: &[Option<usize>], limit: usize) -> String {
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
    let numbers = nouns.iter().map(|(section, noun)| (dropped(pieces, chosen, *section).count(), noun));
    let left_out = Vec::from_iter(numbers.filter(|(number, _)| *number > 0).map(|(number, noun)| count(number, noun)));
    let is_cut =
        |(piece, form): &(&Piece, &Option<usize>)| form.is_some_and(|it| piece.forms.last() != Some(&piece.forms[it]));
    let cut = pieces.iter().zip(chosen).filter(is_cut).count();
    let mut said = String::new();
    said.extend((!left_out.is_empty()).then(|| format!(" Left out: {}.", left_out.join(", "))));
    said.extend((cut > 0).then(|| format!(" Cut short: {}.", count(cut, "part"))));
    if said.is_empty() && chosen.iter().all(Option::is_some) {
        return said;
    }
    format!("\n> **Shortened to stay under {limit} characters.**{said} `--format html` shows all of it.\n")
}
