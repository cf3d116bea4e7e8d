//! Renders `egs graph` as DOT or Mermaid. An arrow points from a resource to one that waits for it, and is dashed if
//! egs inferred the dependency.
//!
//! Nodes are identified by number, so that the user's text appears only in quoted labels.

use std::collections::BTreeMap;

use egs_engine::{Outline, OutlineNode};

use super::escape;

pub fn dot(outline: &Outline) -> String {
    let mut text = "digraph egs {\n  rankdir=LR;\n  node [shape=box, style=rounded];\n".to_owned();
    for (group, (cluster, nodes)) in by_cluster(outline).into_iter().enumerate() {
        let indent = if cluster.is_some() { "    " } else { "  " };
        let declare = |(id, node): (usize, &OutlineNode)| {
            format!("{indent}n{id} [label=\"{}\\n{}\"];\n", dot_text(node.address.as_str()), node.type_name)
        };
        let body: String = nodes.into_iter().map(declare).collect();
        text += &match cluster {
            Some(name) => format!("  subgraph cluster_{group} {{\n    label=\"{}\";\n{body}  }}\n", dot_text(name)),
            None => body,
        };
    }
    for edge in &outline.edges {
        let inferred = edge.inferred.as_ref().map(|fact| format!(" [style=dashed, tooltip=\"{}\"]", dot_text(fact)));
        text += &format!("  n{} -> n{}{};\n", edge.first, edge.then, inferred.unwrap_or_default());
    }
    text + "}\n"
}

pub fn mermaid(outline: &Outline) -> String {
    let mut text = "flowchart LR\n".to_owned();
    for (group, (cluster, nodes)) in by_cluster(outline).into_iter().enumerate() {
        let indent = if cluster.is_some() { "    " } else { "  " };
        let declare = |(id, node): (usize, &OutlineNode)| {
            format!("{indent}n{id}[\"{}<br>{}\"]\n", mermaid_text(node.address.as_str()), node.type_name)
        };
        let body: String = nodes.into_iter().map(declare).collect();
        text += &match cluster {
            Some(name) => format!("  subgraph c{group}[\"{}\"]\n{body}  end\n", mermaid_text(name)),
            None => body,
        };
    }
    for edge in &outline.edges {
        let arrow = if edge.inferred.is_some() { "-.->" } else { "-->" };
        text += &format!("  n{} {arrow} n{}\n", edge.first, edge.then);
    }
    text
}

fn by_cluster(outline: &Outline) -> BTreeMap<Option<&str>, Vec<(usize, &OutlineNode)>> {
    let mut groups: BTreeMap<_, Vec<_>> = BTreeMap::new();
    for (id, node) in outline.nodes.iter().enumerate() {
        groups.entry(node.cluster.as_deref()).or_default().push((id, node));
    }
    groups
}

/// Escapes a DOT label. Graphviz interprets HTML entities in labels, as well as backslashes.
fn dot_text(text: &str) -> String {
    escape::line(text).replace('\\', "\\\\").replace('"', "\\\"").replace('&', "&amp;")
}

/// Escapes a Mermaid label. Mermaid interprets HTML, Markdown and directives in labels, so only characters that are
/// known to be harmless are kept.
pub(super) fn mermaid_text(text: &str) -> String {
    let encode = |character: char| match character.is_alphanumeric() || " -./[],".contains(character) {
        true => character.to_string(),
        false => format!("#{};", u32::from(character)),
    };
    escape::line(text).chars().map(encode).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_label_cannot_end_itself_or_hold_markup() {
        assert_eq!(dot_text("w[a\"\\N&lt;\n]"), r#"w[a\"\\N&amp;lt;\\n]"#);
        assert_eq!(mermaid_text("w[\"<b>`#%%]"), "w[#34;#60;b#62;#96;#35;#37;#37;]");
    }
}
