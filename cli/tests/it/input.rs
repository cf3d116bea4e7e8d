//! Files as people save them, and as accidents leave them.

mod files;
mod kubeconfigs;
mod sizes;
mod states;
mod values;
mod values_files;
