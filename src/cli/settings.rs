use super::output::{or_dash, table};
use super::{Done, Session, Stop};
use crate::model::Site;

#[derive(Clone, Copy, clap::ValueEnum)]
#[value(rename_all = "snake_case")]
enum Setting {
    Title,
    DefaultVariant,
    PublicUrl,
    Retention,
}

#[derive(clap::Args)]
pub(super) struct Args {
    /// Remove a setting from the channel. Take it out of publish.toml too
    #[arg(long, value_enum, value_name = "KEY")]
    unset: Vec<Setting>,
    /// Change the default variant even if that takes wheels out of `simple/`
    #[arg(long)]
    force: bool,
}

pub(super) fn run(session: &Session, args: &Args) -> Done {
    let context = session.context()?;
    let channel = &context.channel;
    let unset = |mut site: Site| {
        for setting in &args.unset {
            match setting {
                Setting::Title => site.title.clear(),
                Setting::DefaultVariant => site.default_variant = None,
                Setting::PublicUrl => site.public_url = None,
                Setting::Retention => site.retention = None,
            }
        }
        site
    };
    let ledger = channel.existing()?.ledger;
    let wanted = channel.wanted_site(&unset(ledger.site.clone()));
    if let Some(loss) = crate::ops::index_loss(&ledger, &wanted).filter(|_| !args.force) {
        return Err(Stop::usage(loss, "add `--force` if this is meant"));
    }
    channel.set_site(unset)?;
    channel.render()?;

    let site = channel.existing()?.ledger.site;
    let rows = [
        ("title", site.title.clone()),
        ("default_variant", or_dash(site.default_variant.as_ref())),
        ("public_url", or_dash(site.public_url.as_ref())),
        (
            "retention",
            or_dash(site.retention.map(|nights| format!("{nights} nights"))),
        ),
    ];
    session.out.result(&site, true, || {
        table(
            ["setting", "value"],
            rows.map(|(key, value)| [key.to_owned(), value]),
        )
    });
    Ok(true)
}
