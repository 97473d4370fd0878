use odek_proto::v1::spending_server::Spending;
use odek_proto::v1::{self, SpendingReport, SpendingRequest};
use odek_runtime::Totals;
use odek_service::AccountQuota;
use tonic::{Request, Response};

use super::{Answer, Handlers, convert};

#[tonic::async_trait]
impl Spending for Handlers {
    async fn group(&self, request: Request<SpendingRequest>) -> Answer<v1::Stats> {
        let SpendingRequest { caller, days } = request.into_inner();
        let found =
            self.service.stats(convert::caller(caller, None)?, days).await.map_err(convert::status)?;
        let [days, models, profiles, jobs] = [found.days, found.models, found.profiles, found.jobs]
            .map(|group| group.into_iter().map(total).collect());
        Ok(Response::new(v1::Stats {
            since: found.since,
            total: Some(total(("total".into(), found.total))),
            days,
            models,
            profiles,
            jobs,
        }))
    }

    async fn report(&self, request: Request<SpendingRequest>) -> Answer<SpendingReport> {
        let SpendingRequest { caller, days } = request.into_inner();
        let found =
            self.service.spending(convert::caller(caller, None)?, days).await.map_err(convert::status)?;
        let caps = found.caps.iter().map(|gauge| v1::DailyCap {
            name: <&str>::from(gauge.limit).into(),
            used: gauge.observed,
            limit: gauge.maximum,
        });
        Ok(Response::new(SpendingReport {
            since: found.since,
            today: Some(total((found.date, found.today))),
            total: Some(total(("total".into(), found.total))),
            models: found.models.into_iter().map(total).collect(),
            caps: caps.collect(),
            quotas: found.quotas.into_iter().map(quota).collect(),
        }))
    }
}

fn total((name, Totals { requests, usage, cost_usd }): (String, Totals)) -> v1::Total {
    v1::Total { name, requests, usage: convert::usage(usage), cost_usd }
}

fn quota(AccountQuota { provider, account, allowances }: AccountQuota) -> v1::Quota {
    let error = allowances.as_ref().err().cloned();
    let allowances = allowances.into_iter().flatten().map(|allowance| v1::Allowance {
        name: allowance.name,
        used_percent: allowance.used_percent,
        left: allowance.left,
        resets_at: allowance.resets_at.map(convert::time),
    });
    v1::Quota { provider, account, allowances: allowances.collect(), error }
}
