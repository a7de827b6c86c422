use std::io::Write;

use clap::CommandFactory;

use super::{Cli, Done, Session, reference};
use crate::channel::site::{Status, json};
use crate::project::{PublishFile, Settings};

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

/// One page for all the commands.
fn man(page: &mut Vec<u8>) -> std::io::Result<()> {
    let cli = Cli::command();
    let top = clap_mangen::Man::new(cli.clone());
    top.render_title(page)?;
    top.render_name_section(page)?;
    top.render_synopsis_section(page)?;
    top.render_options_section(page)?;
    for command in cli.get_subcommands() {
        let (name, about) = (
            command.get_name().to_uppercase(),
            command.get_about().unwrap_or_default(),
        );
        let mut options = Vec::new();
        clap_mangen::Man::new(command.clone().disable_help_flag(true))
            .render_options_section(&mut options)?;
        writeln!(page, ".SH \"OPTIONS OF {name}\"\n{about}.")?;
        page.extend(
            String::from_utf8_lossy(&options)
                .replace(".SH OPTIONS\n", "")
                .bytes(),
        );
        for inner in command.get_subcommands() {
            writeln!(
                page,
                ".TP\n{}\n{}",
                reference::usage(inner),
                inner.get_about().unwrap_or_default()
            )?;
        }
    }
    writeln!(
        page,
        ".SH \"EXIT STATUS\"\n{}",
        cli.get_after_help().unwrap_or_default()
    )
}

pub(super) fn run(session: &Session, args: &Args) -> Done {
    let mut bytes = Vec::new();
    match args.what {
        What::Completions { shell } => {
            clap_complete::generate(shell, &mut Cli::command(), "nightwheel", &mut bytes)
        }
        What::Man => man(&mut bytes)?,
        What::Schema {
            document: Document::Publish,
        } => bytes = json(&schemars::schema_for!(PublishFile)).into(),
        What::Schema {
            document: Document::Recipe,
        } => bytes = json(&schemars::schema_for!(Settings)).into(),
        What::Schema {
            document: Document::Status,
        } => bytes = json(&schemars::schema_for!(Status)).into(),
        What::Reference {
            page: Reference::Commands,
        } => bytes = reference::commands().into(),
        What::Reference {
            page: Reference::Config,
        } => bytes = reference::config().into(),
        What::Reference {
            page: Reference::Findings,
        } => bytes = reference::findings().into(),
    }
    session.out.raw(&bytes);
    Ok(true)
}
