//! `${{ }}` expressions.
//!
//! An expression is parsed straight into a [`Value`] with pending parts. Evaluation replaces the references that it
//! can and folds what then is known, so the same evaluator serves three times: with a file's names at compile time,
//! with what exists at plan time, and with everything during apply.

mod eval;
mod function;
mod growth;
mod lex;
mod mentions;
mod operator;
mod parse;
mod reads;
mod standalone;

pub(crate) use eval::{Bindings, evaluate, evaluate_all};
pub(crate) use mentions::{Mention, mentions};
pub(crate) use operator::truthy;
pub(crate) use parse::parse_node;
pub(crate) use reads::{Read, reads};
pub use standalone::Expression;

pub(crate) use crate::value::{Op, Pending, Reference};

#[cfg(test)]
mod tests;
