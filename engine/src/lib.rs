//! Config to graph to plan to apply, over one [`Provider`]. Nothing here knows Kubernetes or Helm, prints, or reads
//! the environment.

mod address;
mod apply;
mod compare;
mod config;
mod diagnostic;
mod expr;
mod fingerprint;
mod graph;
mod key;
mod limits;
mod outcome;
mod plan;
pub mod provider;
mod redact;
mod removal;
mod schedule;
pub mod schema;
mod source;
mod uncompared;
mod value;
pub mod yaml;

pub use address::Address;
pub use apply::{ApplyOptions, Event, Observer, Report, Task, Work, apply};
pub use compare::{Comparison, OfflineDiff, Revisions, compare};
pub use config::{
    Bucket, Cluster, Config, Context, InputInfo, LoadOptions, ModuleInfo, ResourceView, SecretCommand, SecretSource,
    StatePlace, StaticResource, Storage, built_in_modules, json_schema,
};
pub use diagnostic::{Diagnostic, suggestion};
pub use expr::Expression;
pub use fingerprint::Fingerprint;
pub use graph::{Outline, OutlineEdge, OutlineNode, outline};
pub use key::Key;
pub use plan::{Action, Change, Plan, PlanOptions, Reason, disown, plan};
pub use provider::Provider;
pub use redact::{
    DISTINCTIVE_LENGTH, Position, Secrecy, contains_secret, is_secret_key, map_by_secrecy, mark_passwords,
    mark_secrets, mark_secrets_v1, mask_arguments, mask_lines, mask_text, mask_urls, scrub,
};
pub use source::{Source, Span};
pub use uncompared::{Uncompared, UncomparedReason};
pub use value::Value;

#[cfg(test)]
mod tests;
