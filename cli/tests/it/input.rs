//! Tests of unusual, oversized and damaged input: configs, kubeconfigs, values and state files.

mod files;
mod kubeconfigs;
mod sizes;
mod states;
mod values;
mod values_files;
