//! `/model`.

use odek_models::Verdict;

use super::{Response, Seat, Then, lines, literal, split, usage};
use crate::{Catalog, ModelChain, Service, ServiceError};

/// Of each provider. Some list hundreds.
const MOST_LISTED: usize = 60;

impl Service {
    pub(super) async fn manage_model(&self, seat: &Seat, arguments: &str) -> Result<Response, ServiceError> {
        let (mut is_once, mut verifies, mut rest) = (false, false, arguments);
        while let (modifier @ ("once" | "verify" | "check"), more) = split(rest) {
            *if modifier == "once" { &mut is_once } else { &mut verifies } = true;
            rest = more;
        }
        let caller = seat.caller.clone();
        let name = match split(rest) {
            ("", _) if !is_once && !verifies => return Ok(chain(self.model_chain(caller).await?).into()),
            ("list" | "ls", provider) => {
                let catalogs = self.catalogs(caller, Some(provider).filter(|name| !name.is_empty())).await?;
                return Ok(lines(catalogs.into_iter().map(catalog), "No provider is set up.").into());
            }
            ("set", name) | (name, "") => name,
            _ => return Err(usage("model")),
        };
        seat.require_owner()?;
        match name {
            _ if verifies => {
                let verdict =
                    self.verify_model(caller, Some(name).filter(|name| !name.is_empty()), is_once).await?;
                let then = (verdict.passed() && !name.is_empty()).then(|| Then::Use(verdict.model.clone()));
                Ok(Response { text: checks(&verdict, !name.is_empty()), then })
            }
            "" => Err(usage("model")),
            "reset" | "default" => Ok(switched(self.reset_model(caller).await?)),
            name => Ok(switched(self.switch_model(caller, name, is_once).await?)),
        }
    }
}

fn switched(now: ModelChain) -> Response {
    Response { then: now.models.first().cloned().map(Then::Use), text: chain(now) }
}

fn chain(ModelChain { models, source, warnings }: ModelChain) -> String {
    let source = match source {
        "switch" => "switched; /model reset goes back. Scheduled jobs stay on the configured one",
        "once" => "switched until odek restarts",
        _ => "from the settings; /model NAME switches, and /model list shows the names",
    };
    let (first, rest) = models.split_first().map_or(("", &[][..]), |(first, rest)| (first, rest));
    let fallback = (!rest.is_empty()).then(|| format!("Fallback: {}", literal(&rest.join(", "))));
    let head = [format!("**{}** ({source})", literal(first))];
    lines(head.into_iter().chain(fallback).chain(warnings.iter().map(|warning| literal(warning))), "")
}

fn catalog(Catalog { provider, models }: Catalog) -> String {
    let listed = models.map(|models| {
        let more = (models.len() > MOST_LISTED).then(|| format!("and {} more", models.len() - MOST_LISTED));
        lines(models.iter().take(MOST_LISTED).map(|model| literal(&model.id)).chain(more), "It lists none.")
    });
    format!("**{}**\n{}\n", literal(&provider), listed.unwrap_or_else(|error| literal(&error)))
}

fn checks(verdict: &Verdict, switches: bool) -> String {
    let each = verdict.checks.iter().map(|(name, outcome)| match outcome {
        Ok(found) => format!("✓ {name}: {found}"),
        Err(fault) => format!("✗ {name}: {}", literal(fault)),
    });
    let outcome = match (verdict.passed(), switches) {
        (true, true) => "works, and I use it now",
        (true, false) => "works",
        (false, _) => "failed the check; nothing was changed",
    };
    lines(each.chain([format!("{} {outcome}.", literal(&verdict.model))]), "")
}
