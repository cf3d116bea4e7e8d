//! The resource types of egs, on Kubernetes and Helm.

pub mod tools;
pub mod installer;
