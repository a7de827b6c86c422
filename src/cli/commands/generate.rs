//! `nightwheel generate`

use nightwheel_build::config::{PublishFile, RecipeSettings};
use nightwheel_channel::site::Status;
use schemars::schema_for;

use crate::cli::report::reference;
use crate::cli::session::{CommandResult, Exit, Session};

#[derive(Clone, Copy, clap::ValueEnum)]
enum Document {
    Publish,
    Recipe,
    Status,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Reference {
    Commands,
    Config,
    Findings,
}

#[derive(clap::Subcommand)]
enum What {
    /// Completions for a shell
    Completions { shell: clap_complete::Shell },
    /// The man page
    Man,
    /// The JSON Schema of publish.toml, recipe.toml or status.json
    Schema { document: Document },
    /// The GitHub Actions workflow that fits the config and its recipes
    Workflow,
    /// A reference page of the manual
    Reference { page: Reference },
}

#[derive(clap::Args)]
pub(crate) struct Args {
    #[command(subcommand)]
    what: What,
}

/// `cli` describes the whole command line.
pub(in crate::cli) fn run(session: &Session, args: &Args, mut cli: clap::Command) -> CommandResult {
    let out = &session.out;
    match args.what {
        What::Completions { shell } => {
            let mut script = Vec::new();
            clap_complete::generate(shell, &mut cli, "nightwheel", &mut script);
            out.raw(&script);
        }
        What::Man => out.raw(&reference::man_page(&cli)?),
        What::Schema { document } => out.write_json(&match document {
            Document::Publish => schema_for!(PublishFile),
            Document::Recipe => schema_for!(RecipeSettings),
            Document::Status => schema_for!(Status),
        }),
        What::Workflow => {
            let workflow = session.workflow(&session.config()?)?;
            for warning in &workflow.warnings {
                session.events.warn(warning.to_text());
            }
            out.raw(workflow.text.as_bytes());
        }
        What::Reference { page } => {
            let text = match page {
                Reference::Commands => reference::commands(&cli),
                Reference::Config => reference::config(),
                Reference::Findings => reference::findings(),
            };
            out.raw(text.as_bytes());
        }
    }
    Ok(Exit::Success)
}
