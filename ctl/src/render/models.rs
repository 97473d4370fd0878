//! Models, accounts and spending.

use odek_proto::v1::{Account, Catalog, ModelChain, SpendingReport, Total, Verification};

use super::table::{local, or_blank, table};

pub(crate) fn chain(chain: &ModelChain) -> String {
    let source = match chain.source.as_str() {
        "switch" => "switched; `odek model reset` goes back",
        "once" => "switched until the daemon restarts",
        _ => "from the settings; `odek model set NAME` switches",
    };
    let fallback = if chain.fallback.is_empty() { "none".into() } else { chain.fallback.join(", ") };
    format!("Model:    {} ({source})\nFallback: {fallback}", chain.model)
}

pub(crate) fn catalogs(catalogs: &[Catalog]) -> String {
    if catalogs.is_empty() {
        return "No provider is set up. `odek models ollama` asks one by name.".into();
    }
    let rows = catalogs.iter().flat_map(|Catalog { provider, models, .. }| {
        models.iter().map(move |model| [format!("{provider}/{}", model.id), or_blank(model.context_window)])
    });
    table(["Model", ">Window"], rows)
}

pub(crate) fn verification(found: &Verification) -> String {
    let checks = found
        .checks
        .iter()
        .map(|check| format!("{} {}: {}\n", if check.passed { "✓" } else { "✗" }, check.name, check.detail));
    let outcome = match found {
        Verification { switched: true, .. } => "works, and runs now use it",
        Verification { passed: true, .. } => "works",
        _ => "failed the check; nothing was changed",
    };
    format!("{}{} {outcome}", checks.collect::<String>(), found.model)
}

pub(crate) fn accounts(accounts: &[Account]) -> String {
    if accounts.is_empty() {
        return "No provider has a key or a login.".into();
    }
    let rows = accounts.iter().map(|account| {
        let state = match (&account.error, &account.expires_at) {
            (Some(error), _) => error.clone(),
            _ if account.resting => "resting after a refusal".into(),
            (None, Some(time)) => format!("ready; renewed at first use after {}", local(time)),
            (None, None) => "ready".into(),
        };
        [account.provider.clone(), account.account.clone(), account.source.clone(), state]
    });
    table(["Provider", "Account", "Source", "State"], rows)
}

fn row(name: &str, total: &Total) -> [String; 6] {
    let usage = total.usage.unwrap_or_default();
    let [requests, input, cached, output] =
        [total.requests, usage.input, usage.cache_read, usage.output].map(|count| count.to_string());
    [name.into(), requests, input, cached, output, or_blank(total.cost_usd.map(|cost| format!("{cost:.4}")))]
}

pub(crate) fn stats(stats: &odek_proto::v1::Stats) -> String {
    let groups =
        [("day", &stats.days), ("model", &stats.models), ("profile", &stats.profiles), ("job", &stats.jobs)];
    let parts = groups.into_iter().filter(|(_, group)| !group.is_empty()).flat_map(|(name, group)| {
        let heading = [String::new(), format!("By {name}")]
            .map(|text| std::array::from_fn(|column| if column == 0 { text.clone() } else { String::new() }));
        heading.into_iter().chain(group.iter().map(|total| row(&format!("  {}", total.name), total)))
    });
    let rows = stats.total.iter().map(|total| row("Total", total)).chain(parts);
    table([&format!("Since {}", stats.since), ">Requests", ">Input", ">Cached", ">Output", ">USD"], rows)
}

pub(crate) fn spending(report: &SpendingReport) -> String {
    let models = report.models.iter().map(|total| row(&total.name, total));
    let sums = [("Total", &report.total), ("Today", &report.today)];
    let sums = sums.into_iter().filter_map(|(name, total)| Some(row(name, total.as_ref()?)));
    let since = format!("Since {}", report.since);
    let totals = table([&since, ">Requests", ">Input", ">Cached", ">Output", ">USD"], models.chain(sums));

    let caps = report.caps.iter().map(|cap| {
        let left = ((cap.limit - cap.used).max(0.0) * 1e4).round() / 1e4;
        [
            cap.name.replace('_', " "),
            format!("{:.0}%", cap.used / cap.limit * 100.0),
            left.to_string(),
            "midnight".into(),
        ]
    });
    let quotas = report.quotas.iter().flat_map(|quota| {
        quota.allowances.iter().map(move |allowance| {
            [
                format!("{} ({}) {}", quota.provider, quota.account, allowance.name),
                or_blank(allowance.used_percent.map(|percent| format!("{percent:.0}%"))),
                or_blank(allowance.left.as_ref()),
                or_blank(allowance.resets_at.as_deref().map(local)),
            ]
        })
    });
    format!("{totals}\n\n{}", table(["Limit", ">Used", ">Left", "Resets"], caps.chain(quotas)))
}
