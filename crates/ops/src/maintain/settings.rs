//! Changes a channel's page settings, and guards it against a `default_variant` that would empty its index.

use std::collections::BTreeSet;

use nightwheel_channel::format::{Ledger, Site};
use nightwheel_core::Variant;

use crate::error::{IndexLoss, backticked};
use crate::warning::Warning;
use crate::{Context, Error, dependencies};

/// Edits the channel's settings with `edit`, applies the config's, and returns the result.
/// Only `force` lets a change take wheels out of `simple/`. The dependencies are listed again, unless they are to be dropped.
pub fn change_settings(
    context: &Context,
    edit: impl Fn(Site) -> Site,
    drop_dependencies: bool,
    force: bool,
) -> Result<Site, Error> {
    let channel = &context.channel;
    let ledger = channel.existing()?.ledger;
    let wanted = channel.wanted_site(&edit(ledger.site.clone()));
    if !force && let Some(loss) = index_loss(&ledger, &wanted) {
        return Err(Error::EmptiesIndex {
            loss: Box::new(loss),
            hint: "add `--force` if this is meant".into(),
        });
    }
    channel.check_aliases(&ledger, &[])?;
    context.warn_of_dropped_aliases(&ledger.site, &wanted);
    channel.set_site(edit)?;
    if drop_dependencies {
        channel.forget_dependencies()?;
        channel.render()?;
    } else {
        let newest = ledger.listed_nights().next_back().map(|(night, _)| night);
        dependencies::refresh_and_render(context, newest.as_slice())?;
    }
    Ok(channel.existing()?.ledger.site)
}

/// Returns what `simple/` would lose if the channel had the settings `wanted`.
fn index_loss(ledger: &Ledger, wanted: &Site) -> Option<IndexLoss> {
    let current = ledger.site.default_variant.as_ref()?;
    let wanted = wanted.default_variant.as_ref();
    let projects = ledger.indexes.emptied_by(Some(current), wanted);
    if projects.is_empty() {
        return None;
    }
    Some(IndexLoss {
        current: current.clone(),
        wanted: wanted.cloned(),
        projects: projects.into_iter().cloned().collect(),
    })
}

impl Context {
    fn warn_of_dropped_aliases(&self, stored: &Site, wanted: &Site) {
        for alias in &stored.aliases {
            if wanted.aliases.iter().all(|it| it.path != alias.path) {
                self.events.warn(format!(
                    "the `[[alias]]` at `{}` is no longer set, so its pages go; set it again to get them back",
                    alias.path
                ));
            }
        }
    }

    /// Refuses a variant whose name the store needs, an alias whose place is taken, and a config that would empty the index, unless its new default is among the variants
    /// that this run publishes. The channel then keeps its old default until the new one has wheels.
    pub fn check_settings<'a>(
        &self,
        ledger: &Ledger,
        published: impl Iterator<Item = &'a Variant>,
    ) -> Result<(), Error> {
        let published = Vec::from_iter(published);
        ledger.check_variants(published.iter().copied())?;
        self.channel.check_aliases(ledger, &published)?;
        let site = self.channel.wanted_site(&ledger.site);
        self.warn_of_dropped_aliases(&ledger.site, &site);
        let Some(loss) = index_loss(ledger, &site) else {
            return Ok(());
        };
        if let Some(wanted) = &loss.wanted
            && published.iter().any(|variant| variant.same_as(wanted))
        {
            return Ok(());
        }
        Err(Error::EmptiesIndex {
            loss: Box::new(loss),
            hint: format!(
                "the channel has the variants {}; correct publish.toml, \
                 or run `nightwheel settings --force` if this is meant",
                backticked(ledger.indexes.variants())
            ),
        })
    }

    /// Returns a warning if the default variant is neither in the channel nor among `published`.
    /// A typo in a new channel's config would otherwise leave `simple/` empty.
    pub(crate) fn unknown_default_variant<'a>(
        &self,
        ledger: &'a Ledger,
        published: impl Iterator<Item = &'a Variant>,
    ) -> Option<Warning> {
        let default = self.channel.wanted_site(&ledger.site).default_variant?;
        let variants = published.chain(ledger.indexes.variants());
        let known: BTreeSet<Variant> = variants.cloned().collect();
        let is_known = known.iter().any(|variant| variant.same_as(&default));
        (!is_known && !known.is_empty())
            .then_some(Warning::UnknownDefaultVariant { default, known })
    }

    pub(crate) fn warn_of_deferred_settings(&self, ledger: &Ledger) {
        if let Some(loss) = index_loss(ledger, &self.channel.wanted_site(&ledger.site)) {
            self.events
                .warn_about(&Warning::DefaultVariantDeferred(loss));
        }
    }
}
