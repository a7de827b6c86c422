//! Guards a channel against a config whose `default_variant` would empty its index.

use super::{Context, Error};
use crate::model::{Ledger, Site, Variant};

/// Says which projects `simple/` would lose if the channel had the settings `wanted`.
pub(crate) fn index_loss(ledger: &Ledger, wanted: &Site) -> Option<String> {
    let emptied = ledger.indexes.emptied_by(
        ledger.site.default_variant.as_ref(),
        wanted.default_variant.as_ref(),
    );
    let projects: Vec<&str> = emptied.iter().map(|project| project.as_str()).collect();
    let current = ledger
        .site
        .default_variant
        .as_ref()
        .filter(|_| !projects.is_empty())?;
    let change = match &wanted.default_variant {
        Some(wanted) => format!("changing `default_variant` from `{current}` to `{wanted}`"),
        None => "unsetting `default_variant`".to_owned(),
    };
    Some(format!(
        "{change} would take every wheel of `{}` out of `simple/`",
        projects.join("`, `")
    ))
}

impl Context {
    /// Refuses such a config, unless its new default is among the variants that this run publishes.
    /// The channel then keeps its old default until the new one has wheels.
    pub(crate) fn check_settings<'a>(
        &self,
        ledger: &Ledger,
        mut published: impl Iterator<Item = &'a Variant>,
    ) -> Result<(), Error> {
        let wanted = self.channel.wanted_site(&ledger.site);
        let is_coming = wanted
            .default_variant
            .as_ref()
            .is_some_and(|default| published.any(|variant| variant.same_as(default)));
        let Some(loss) = index_loss(ledger, &wanted).filter(|_| !is_coming) else {
            return Ok(());
        };
        let variants: Vec<&str> = ledger
            .indexes
            .variants()
            .into_iter()
            .map(Variant::as_str)
            .collect();
        let hint = format!(
            "the channel has the variants `{}`; correct publish.toml, or run `nightwheel settings --force` if this is meant",
            variants.join("`, `")
        );
        Err(Error::usage(loss, hint))
    }

    pub(super) fn warn_of_deferred_settings(&self, ledger: &Ledger) {
        if let Some(loss) = index_loss(ledger, &self.channel.wanted_site(&ledger.site)) {
            self.events.warn(format!(
                "the channel keeps its default variant for now, because {loss}"
            ));
        }
    }
}
