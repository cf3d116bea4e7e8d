//! Draws the order of the changes as an SVG graph. Each box is a group of identical changes, placed to the right of the
//! boxes that it waits for and near their height.

use crate::render::escape::{self, html};
use crate::review::change_order;
use crate::review::groups::Group;

const MAX_GRAPH_NODES: usize = 300;
/// The width of one character in the page's monospace font, at 12px.
const CHAR_WIDTH: f64 = 7.3;
const MAX_LABEL_CHARS: usize = 34;
const BOX_HEIGHT: f64 = 42.0;
const ROW_HEIGHT: f64 = 54.0;
const GAP: f64 = 44.0;
const MARGIN: f64 = 12.0;

pub fn draw(groups: &[Group], order: &[(usize, usize)]) -> String {
    if groups.len() > MAX_GRAPH_NODES {
        return format!("<p class=\"dim\">{} different changes are too many to draw.</p>\n", groups.len());
    }
    let edges = change_order::edges(groups, order);
    let (depths, labels) = (change_order::depths(groups.len(), &edges), Vec::from_iter(groups.iter().map(label)));
    // Each box is its left edge, its top edge and its width.
    let (mut boxes, mut left) = (vec![(0.0, 0.0, 0.0); groups.len()], MARGIN);
    for depth in 0..=depths.iter().copied().max().unwrap_or(0) {
        let ideal_top = |node: usize| {
            let tops = Vec::from_iter(edges.iter().filter(|(_, then)| *then == node).map(|(first, _)| boxes[*first].1));
            tops.iter().sum::<f64>() / tops.len().max(1) as f64
        };
        let mut column =
            Vec::from_iter((0..groups.len()).filter(|node| depths[*node] == depth).map(|it| (ideal_top(it), it)));
        column.sort_by(|a, b| a.0.total_cmp(&b.0));
        let letters = column.iter().flat_map(|(_, node)| &labels[*node]).map(|line| line.chars().count()).max();
        let (width, mut next_top) = (letters.unwrap_or(0) as f64 * CHAR_WIDTH + 2.0 * MARGIN, MARGIN);
        for (ideal_top, node) in column {
            boxes[node] = (left, ideal_top.max(next_top), width);
            next_top = ideal_top.max(next_top) + ROW_HEIGHT;
        }
        left += width + GAP;
    }

    let (width, height) = (left - GAP + MARGIN, boxes.iter().map(|it| it.1).fold(0.0, f64::max) + ROW_HEIGHT);
    let mut svg = format!(
        "<div id=\"graph\"><svg width=\"{width:.0}\" height=\"{height:.0}\" role=\"img\" aria-label=\"The order of the changes\">\
         <marker id=\"arrow\" markerWidth=\"8\" markerHeight=\"8\" refX=\"8\" refY=\"4\" orient=\"auto\">\
         <path d=\"M0 0L8 4L0 8z\"/></marker>\n"
    );
    for ((x, y, width), (to_x, to_y, _)) in edges.iter().map(|(first, then)| (boxes[*first], boxes[*then])) {
        let (x, y, to_y, bend) = (x + width, y + BOX_HEIGHT / 2.0, to_y + BOX_HEIGHT / 2.0, GAP * 0.7);
        svg += &format!(
            "<path d=\"M{x:.0} {y:.0}C{:.0} {y:.0} {:.0} {to_y:.0} {to_x:.0} {to_y:.0}\"/>\n",
            x + bend,
            to_x - bend
        );
    }
    for (id, (group, (x, y, width))) in groups.iter().zip(boxes).enumerate() {
        let [name, caption] = labels[id].each_ref().map(|line| html(line));
        svg += &format!(
            "<a href=\"#change-{id}\" class=\"{}\" transform=\"translate({x:.0} {y:.0})\"><title>{}</title>\
             <rect width=\"{width:.0}\" height=\"{BOX_HEIGHT}\" rx=\"6\"/>\
             <text x=\"{MARGIN}\" y=\"17\">{name}</text><text x=\"{MARGIN}\" y=\"33\">{caption}</text></a>\n",
            group.first.action.as_str(),
            html(&group.label()),
        );
    }
    svg + "</svg></div>\n"
}

fn label(group: &Group) -> [String; 2] {
    let (action, clusters) = (group.first.action.as_str(), group.clusters());
    let caption = match clusters.len() {
        0 => action.to_owned(),
        1..=3 => format!("{action} on {}", clusters.join(", ")),
        many => format!("{action} on {many} clusters"),
    };
    [group.label(), caption].map(|text| escape::line(&text)).map(|text| {
        match text.char_indices().nth(MAX_LABEL_CHARS) {
            Some((end, _)) => format!("{}…", &text[..end]),
            None => text,
        }
    })
}
