//! `nightwheel settings`

use nightwheel_build::config::Config;
use nightwheel_channel::format::Site;
use nightwheel_core::Span;
use nightwheel_ops::{self as ops, Lifetime};

use crate::api::Error;
use crate::cli::report::text::{count, or_dash, table};
use crate::cli::session::{CommandResult, Exit, Session};

#[derive(Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
#[value(rename_all = "snake_case")]
enum Setting {
    Title,
    DefaultVariant,
    #[value(alias = "store.public_url")]
    PublicUrl,
    #[value(alias = "retention.nights")]
    Retention,
    Dependencies,
    Alias,
    Expires,
}

impl Setting {
    /// Returns the key of publish.toml that gives this setting a value, if `config` has one.
    fn key_in(self, config: &Config) -> Option<&'static str> {
        let stated = config.site_settings();
        match self {
            Self::Title => stated.title.is_some().then_some("title"),
            Self::DefaultVariant => stated
                .default_variant
                .is_some()
                .then_some("default_variant"),
            Self::PublicUrl => stated.public_url.is_some().then_some("store.public_url"),
            Self::Retention => stated
                .retention
                .and_then(|it| it.nights)
                .and(Some("retention.nights")),
            Self::Dependencies => config.file.dependencies.is_some().then_some("dependencies"),
            Self::Alias => stated.aliases.is_some().then_some("alias"),
            Self::Expires => None,
        }
    }
}

fn without(mut site: Site, settings: &[Setting]) -> Site {
    for setting in settings {
        match setting {
            Setting::Title => site.title.clear(),
            Setting::DefaultVariant => site.default_variant = None,
            Setting::PublicUrl => site.public_url = None,
            Setting::Retention => (site.retention, site.retention_terms) = (None, None),
            Setting::Alias => site.aliases.clear(),
            Setting::Dependencies | Setting::Expires => {}
        }
    }
    site
}

#[derive(clap::Args)]
pub(crate) struct Args {
    /// Remove a setting from the channel. Take it out of publish.toml too
    #[arg(long, value_enum, value_name = "KEY")]
    unset: Vec<Setting>,
    /// Change the default variant even if that takes wheels out of `simple/`
    #[arg(long)]
    force: bool,
    /// With --track: have a preview, or a track that is no longer in the config, deleted this long from now. `--unset expires` calls that off
    #[arg(long, value_name = "TIME")]
    expires: Option<Span>,
}

pub(crate) fn run(session: &Session, args: &Args) -> CommandResult {
    let lifetime = match (args.expires, args.unset.contains(&Setting::Expires)) {
        (None, false) => Lifetime::Unchanged,
        (Some(span), false) => Lifetime::End(span),
        (None, true) => Lifetime::Endless,
        (Some(_), true) => {
            return Err(Error::usage(
                "`--expires` and `--unset expires` contradict each other",
                "give one of them",
            ));
        }
    };
    let context = session.open(&session.config()?, &session.chosen_track(), lifetime)?;
    if let Some(key) = args
        .unset
        .iter()
        .find_map(|unset| unset.key_in(&context.config))
    {
        return Err(Error::usage(
            format!("the config still sets `{key}`"),
            "take it out of publish.toml, and run this again",
        ));
    }
    if !matches!(lifetime, Lifetime::Unchanged) && context.config.track.is_some() {
        ops::set_lifetime(&context)?;
    }
    let unset = |site| without(site, &args.unset);
    let site = ops::change_settings(
        &context,
        unset,
        args.unset.contains(&Setting::Dependencies),
        args.force,
    )?;
    let snapshot = context.channel.snapshot()?;
    let dependencies = snapshot
        .dependencies()
        .map(|it| format!("{} from {}", count(it.lists.len(), "project"), it.index));
    let retention = site.retention.map(|nights| format!("{nights} nights"));
    let rows = [
        ["title".into(), site.title.clone()],
        [
            "default_variant".into(),
            or_dash(site.default_variant.as_ref()),
        ],
        ["public_url".into(), or_dash(site.public_url.as_ref())],
        ["retention".into(), or_dash(retention)],
        ["dependencies".into(), or_dash(dependencies)],
    ];
    let aliases = site
        .aliases
        .iter()
        .map(|it| ["alias".into(), format!("{} ({})", it.path, it.form)]);
    let lifetime = site.lifetime().map(|it| {
        [
            "expires".into(),
            format!(
                "{} after the last write, with all its files, even releases and kept nights",
                it.in_words()
            ),
        ]
    });
    let rows = rows.into_iter().chain(aliases).chain(lifetime);
    session
        .out
        .outcome(&site, true, || table(["setting", "value"], rows));
    Ok(Exit::Success)
}
