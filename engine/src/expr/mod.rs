//! The `${{ }}` expression language.
//!
//! An expression is parsed directly into a [`Value`] with pending parts. Evaluation replaces the references that it
//! can, and computes what is then known. The same evaluator therefore runs three times: with a file's names at compile
//! time, with live values at plan time, and with everything during the apply.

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
