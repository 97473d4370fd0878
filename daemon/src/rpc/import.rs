use odek_proto::v1::imports_server::Imports;
use odek_proto::v1::{ImportReport, ImportRequest, ImportedItem};
use odek_service::{Import, Item};
use tonic::{Request, Response};

use super::config::refusal;
use super::{Answer, Handlers, convert};

#[tonic::async_trait]
impl Imports for Handlers {
    async fn import(&self, request: Request<ImportRequest>) -> Answer<ImportReport> {
        let ImportRequest { caller, program, folder, dry_run, take_jobs } = request.into_inner();
        let folder = convert::optional(folder).map(Into::into);
        let import = Import { program, folder, is_trial: dry_run, takes_jobs: take_jobs };
        let done = self.service.import(convert::caller(caller, None)?, import).await.map_err(refusal)?;
        let items = done.items.into_iter().map(|Item { kind, name, outcome, note }| ImportedItem {
            kind: kind.into(),
            name,
            outcome: <&str>::from(outcome).into(),
            note,
        });
        let (program, folder) = (done.program.into(), done.folder.display().to_string());
        Ok(Response::new(ImportReport { program, folder, dry_run, items: items.collect() }))
    }
}
