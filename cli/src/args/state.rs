//! The command line of `egs state`.

use std::path::PathBuf;

use clap::{Args, Subcommand};

use super::{LockingArgs, QueryArgs, StackArgs};

#[derive(Subcommand)]
pub enum StateCommand {
    /// List the resources that egs manages
    List(QueryArgs),
    /// Show what the state stores about one resource
    Show {
        /// The resource's address, as `state list` prints it
        address: String,
        #[command(flatten)]
        query: QueryArgs,
    },
    /// List the stored versions of the state
    History(QueryArgs),
    /// Print the state as JSON
    Pull {
        /// Print this earlier version, as numbered by `state history`
        #[arg(long, value_name = "N")]
        serial: Option<u64>,
        #[command(flatten)]
        stack: StackArgs,
    },
    /// Store a state that `state pull` printed
    Push {
        /// The file, or - for standard input
        #[arg(value_name = "STATE", value_parser = super::path())]
        source: PathBuf,
        /// Overwrite the stored state even if it is newer, damaged or unrelated
        #[arg(long)]
        force: bool,
        #[command(flatten)]
        edit: EditArgs,
    },
    /// Change the address of a resource, its instances or a module
    Mv {
        from: String,
        to: String,
        #[command(flatten)]
        edit: EditArgs,
    },
    /// Stop managing resources, and leave their objects in the clusters
    Rm {
        /// The resources or modules; * and ? are wildcards
        #[arg(value_name = "ADDRESS", required = true)]
        addresses: Vec<String>,
        #[command(flatten)]
        edit: EditArgs,
    },
    /// Break the state lock, so that its holder can no longer write
    Unlock {
        /// Do not ask for approval
        #[arg(long, visible_alias = "auto-approve")]
        force: bool,
        #[command(flatten)]
        stack: StackArgs,
    },
    /// Move the state to another backend
    Migrate(MigrateArgs),
}

/// The flags of every command that changes only the state.
#[derive(Args)]
pub struct EditArgs {
    #[command(flatten)]
    pub locking: LockingArgs,
    #[command(flatten)]
    pub stack: StackArgs,
}

#[derive(Args)]
pub struct MigrateArgs {
    /// Where the state is now: local, s3://BUCKET/FOLDER, or a value for `state` [default: local; with --to, the
    /// config's]
    #[arg(long, value_name = "PLACE")]
    pub from: Option<String>,
    /// Where to move the state, in the same form [default: the config's]
    #[arg(long, value_name = "PLACE")]
    pub to: Option<String>,
    /// Overwrite a state that is already at the destination
    #[arg(long)]
    pub force: bool,
    #[command(flatten)]
    pub edit: EditArgs,
}
