//! The command line of `egs state`.

use std::path::PathBuf;

use clap::{Args, Subcommand};

use super::{LockingArgs, QueryArgs, StackArgs};

#[derive(Subcommand)]
pub enum StateCommand {
    /// List the resources that egs manages
    List(QueryArgs),
    /// Show what is stored of one resource
    Show {
        /// As `state list` gives it
        address: String,
        #[command(flatten)]
        query: QueryArgs,
    },
    /// List the versions of the state that are kept
    History(QueryArgs),
    /// Print the state as JSON
    Pull {
        /// An earlier version, as `state history` gives it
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
        /// Even over a later, a damaged or another state
        #[arg(long)]
        force: bool,
        #[command(flatten)]
        edit: EditArgs,
    },
    /// Give a resource, its instances or a module another address
    Mv {
        from: String,
        to: String,
        #[command(flatten)]
        edit: EditArgs,
    },
    /// Forget resources, and leave them in their clusters
    Rm {
        #[arg(value_name = "ADDRESS", required = true)]
        addresses: Vec<String>,
        #[command(flatten)]
        edit: EditArgs,
    },
    /// Take the lock away from its holder, which can then write no more
    Unlock {
        /// Do not ask
        #[arg(long, visible_alias = "auto-approve")]
        force: bool,
        #[command(flatten)]
        stack: StackArgs,
    },
    /// Move the state to another backend
    Migrate(MigrateArgs),
}

/// For every command that changes the state and no cluster.
#[derive(Args)]
pub struct EditArgs {
    #[command(flatten)]
    pub locking: LockingArgs,
    #[command(flatten)]
    pub stack: StackArgs,
}

#[derive(Args)]
pub struct MigrateArgs {
    /// Where it is: local, s3://BUCKET/FOLDER, or a value for `state` [default: local; with --to, the config's]
    #[arg(long, value_name = "PLACE")]
    pub from: Option<String>,
    /// Where it goes, in the same form [default: the config's]
    #[arg(long, value_name = "PLACE")]
    pub to: Option<String>,
    /// Even over a state that is there
    #[arg(long)]
    pub force: bool,
    #[command(flatten)]
    pub edit: EditArgs,
}
