//! Files as people save them, and as accidents leave them.

mod files;
mod kubeconfigs;
mod states;
mod values;
