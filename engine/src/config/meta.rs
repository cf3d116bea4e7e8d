//! The keys that every resource takes, like Terraform's meta-arguments.

use std::time::Duration;

use crate::expr::truthy;
use crate::rollout::{Batch, Membership};
use crate::schema::{Field, Shape};
use crate::yaml::Node;
use crate::{Address, Diagnostic, Span, Value};

pub(super) const KEYS: &[Field] = &[
    Field::new("type", Shape::Text).required(),
    Field::new("cluster", Shape::Text),
    Field::new("needs", Shape::List(&Shape::Any)),
    Field::new("tags", Shape::List(&Shape::Text)),
    Field::new("when", Shape::Any),
    Field::new("for_each", Shape::Any),
    Field::new("timeout", Shape::Duration),
    Field::new("default_timeout", Shape::Duration),
    Field::new("protect", Shape::Bool),
    Field::new("take_ownership", Shape::Bool),
    Field::new("moved_from", Shape::Text),
    Field::new("skip", Shape::Bool),
    Field::new("remove_after", Shape::List(&Shape::Any)),
    Field::new("rollout", Shape::Fields(ROLLOUT)),
];

pub(super) const ROLLOUT: &[Field] = &[
    Field::new("canary", Shape::List(&Shape::Text)),
    Field::new("batch", Shape::Count),
    Field::new("soak", Shape::Duration),
];

/// The keys that list other resources.
pub(super) const ORDER_KEYS: [&str; 2] = ["needs", "remove_after"];

/// The evaluated meta-arguments of a resource, including those that it inherits from its module.
#[derive(Clone, Default)]
pub(crate) struct Meta {
    pub cluster: Option<String>,
    pub tags: Vec<String>,
    pub needs: Vec<Address>,
    pub remove_after: Vec<Address>,
    /// The previous batch of a rollout. These addresses only order an apply: they are not stored, and a target does not
    /// include them.
    pub follows: Vec<Address>,
    /// The rollouts that the resource is in, outermost first.
    pub rollouts: Vec<Membership>,
    /// The conditions that depend on live values. All of them must hold.
    pub when: Vec<(Value, Span)>,
    pub skip: bool,
    pub protect: bool,
    pub take_ownership: bool,
    pub timeout: Option<Duration>,
    pub moved_from: Option<Address>,
}

/// Returns the text of an item under `needs`, if it is a name and not an expression.
pub(super) fn written_name(node: &Node) -> Option<String> {
    node.to_value().to_text().filter(|text| !text.starts_with("${{"))
}

impl Meta {
    pub fn batch(&self) -> Option<Batch> {
        self.rollouts.first().map(|membership| membership.batch)
    }

    /// Returns whether a condition holds, or `None` while it is unknown.
    pub fn holds(condition: &Value, span: &Span) -> Result<Option<bool>, Diagnostic> {
        if condition.is_unknown() {
            return Ok(None);
        }
        // Any non-empty text, even "no", would count as true, so a scalar must be a boolean.
        let condition = match condition.to_text() {
            Some(_) => Shape::Bool.check("when", condition).map_err(|error| error.at(span))?,
            None => condition.clone(),
        };
        Ok(Some(truthy(&condition)))
    }
}
