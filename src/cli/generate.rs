use clap::CommandFactory;

use super::{Cli, Done, Session, reference};
use crate::config::{PublishFile, Settings};
use crate::render::{Status, json};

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
    /// A reference page of the manual
    Reference { page: Reference },
}

#[derive(clap::Args)]
pub(super) struct Args {
    #[command(subcommand)]
    what: What,
}

pub(super) fn run(session: &Session, args: &Args) -> Done {
    let mut bytes = Vec::new();
    match args.what {
        What::Completions { shell } => clap_complete::generate(shell, &mut Cli::command(), "nightwheel", &mut bytes),
        What::Man => {
            clap_mangen::Man::new(Cli::command()).render(&mut bytes)?;
            for command in Cli::command().get_subcommands().filter(|command| command.get_arguments().next().is_some()) {
                let mut options = Vec::new();
                clap_mangen::Man::new(command.clone()).render_options_section(&mut options)?;
                bytes.extend(
                    String::from_utf8_lossy(&options)
                        .replace(".SH OPTIONS", &format!(".SH \"OPTIONS OF {}\"", command.get_name().to_uppercase()))
                        .bytes(),
                );
            }
        }
        What::Schema { document: Document::Publish } => bytes = json(&schemars::schema_for!(PublishFile)).into(),
        What::Schema { document: Document::Recipe } => bytes = json(&schemars::schema_for!(Settings)).into(),
        What::Schema { document: Document::Status } => bytes = json(&schemars::schema_for!(Status)).into(),
        What::Reference { page: Reference::Commands } => bytes = reference::commands().into(),
        What::Reference { page: Reference::Config } => bytes = reference::config().into(),
        What::Reference { page: Reference::Findings } => bytes = reference::findings().into(),
    }
    session.out.raw(&bytes);
    Ok(true)
}
