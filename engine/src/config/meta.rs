//! The keys that every resource takes, and how a module passes them down.

use std::time::Duration;

use crate::expr::truthy;
use crate::schema::{Field, Shape};
use crate::yaml::Node;
use crate::{Address, Diagnostic, Span, Value};

pub(super) const KEYS: &[Field] = &[
    Field::new("type", Shape::Text).required(),
    Field::new("cluster", Shape::Text),
    Field::new("needs", Shape::List(&Shape::Any)),
    Field::new("when", Shape::Any),
    Field::new("for_each", Shape::Any),
    Field::new("timeout", Shape::Duration),
    Field::new("protect", Shape::Bool),
    Field::new("take_ownership", Shape::Bool),
    Field::new("moved_from", Shape::Text),
    Field::new("skip", Shape::Bool),
    Field::new("remove_after", Shape::List(&Shape::Any)),
    Field::new("rollout", Shape::Map(&Shape::Count)),
];

/// The keys that list other resources.
pub(super) const ORDER_KEYS: [&str; 2] = ["needs", "remove_after"];

#[derive(Clone, Default)]
pub(crate) struct Meta {
    pub cluster: Option<String>,
    pub needs: Vec<Address>,
    pub remove_after: Vec<Address>,
    /// The batch before it in a rollout. These order an apply, and are neither stored nor pulled in by a target.
    pub follows: Vec<Address>,
    /// The conditions that read what exists; all must hold.
    pub when: Vec<(Value, Span)>,
    pub skip: bool,
    pub protect: bool,
    pub take_ownership: bool,
    pub timeout: Option<Duration>,
    pub moved_from: Option<Address>,
}

/// The text of an item under `needs`, if it is a name and not an expression that reads resources.
pub(super) fn written_name(node: &Node) -> Option<String> {
    node.to_value().to_text().filter(|text| !text.starts_with("${{"))
}

impl Meta {
    /// Whether a condition holds; `None` while it is unknown.
    pub fn holds(condition: &Value, span: &Span) -> Result<Option<bool>, Diagnostic> {
        if condition.is_unknown() {
            return Ok(None);
        }
        // Text such as "no" would be true, so a scalar must say true or false.
        let condition = match condition.to_text() {
            Some(_) => Shape::Bool.check("when", condition).map_err(|error| error.at(span))?,
            None => condition.clone(),
        };
        Ok(Some(truthy(&condition)))
    }
}
