//! `nightwheel serve`

use std::net::{SocketAddr, TcpListener};

use nightwheel_core::Digest;
use nightwheel_ops::serve::{Server, serve};

use crate::api::Error;
use crate::cli::options;
use crate::cli::session::{CommandResult, Exit, Session};

#[derive(clap::Args)]
pub(crate) struct Args {
    /// The address to listen on. A port alone means loopback
    #[arg(long, value_name = "ADDRESS", default_value = "8080", value_parser = options::address)]
    listen: SocketAddr,
    /// Ask for basic auth. The variable keeps the password out of the process list
    #[arg(
        long,
        env = "NIGHTWHEEL_SERVE_AUTH",
        hide_env_values = true,
        value_name = "USER:PASSWORD"
    )]
    auth: Option<String>,
    #[command(flatten)]
    reading: options::Reading,
}

pub(crate) fn run(session: &Session, args: &Args) -> CommandResult {
    if args.auth.as_ref().is_some_and(|auth| !auth.contains(':')) {
        return Err(Error::usage(
            "the credentials have no `:`",
            "write them as `USER:PASSWORD`",
        ));
    }
    let options::Opened {
        channel, location, ..
    } = args.reading.open(session)?;
    channel.existing()?;
    let listener = TcpListener::bind(args.listen).map_err(|error| {
        Error::usage(
            format!("cannot listen on {}: {error}", args.listen),
            "choose another port with `--listen`",
        )
    })?;
    session.events.note(format!(
        "serving {} at http://{}/",
        channel.store,
        listener.local_addr()?
    ));
    let credentials = args.auth.as_ref().map(Digest::of);
    serve(listener, Server::new(channel, location, credentials))?;
    Ok(Exit::Success)
}
