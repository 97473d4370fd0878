//! `odek trace`.

use std::sync::Arc;

use odek_core::Record;
use odek_runtime::{Span, Tracer, in_tree_order};
use odek_store::{Records, Store, StoreError};
use serde_json::{Value, json};
use tokio::sync::mpsc;

use super::entries;
use crate::{Service, ServiceError};

/// Deeper than sub-agents can go, so that journals which name each other still end.
const DEEPEST: u8 = 16;

fn read_on(store: &Store, records: &mut Records, tracer: &mut Tracer, depth: u8) -> Result<(), StoreError> {
    while let Some(entry) = records.read()? {
        tracer.feed(entry).into_iter().try_for_each(|child| graft(store, tracer, child, depth))?;
    }
    Ok(())
}

fn graft(
    store: &Store,
    tracer: &mut Tracer,
    (id, under): (String, Option<usize>),
    depth: u8,
) -> Result<(), StoreError> {
    let is_own = store.header(&id).is_ok_and(|header| header.origin.parent().is_some());
    let spans = if is_own && depth < DEEPEST {
        whole(store, &id, depth + 1)?
    } else {
        vec![Span { name: "sub-agent".into(), detail: format!("{id} was not kept"), ..Span::default() }]
    };
    tracer.graft(under, spans);
    Ok(())
}

fn whole(store: &Store, id: &str, depth: u8) -> Result<Vec<Span>, StoreError> {
    let mut tracer = Tracer::new(id);
    read_on(store, &mut store.records(id)?, &mut tracer, depth)?;
    tracer.unended_children().into_iter().try_for_each(|child| graft(store, &mut tracer, child, depth))?;
    Ok(tracer.spans)
}

impl Service {
    /// Each span before its children.
    pub async fn trace(&self, id: Option<String>) -> Result<Vec<Span>, ServiceError> {
        let id = self.named_or_newest(id).await?;
        self.off_thread(move |store| whole(store, &id, 0).map(in_tree_order)).await
    }

    /// Sends each span once it is settled, until the run has ended or nobody takes them.
    pub async fn follow_trace(
        self: Arc<Self>,
        id: Option<String>,
        to: mpsc::Sender<Span>,
    ) -> Result<(), ServiceError> {
        let id = self.named_or_newest(id).await?;
        let mut watcher = self.runtime.run_of(&id).map(|run| self.runtime.watch_run(&run)).transpose()?;
        let (mut reading, mut sent) = ((self.store.records(&id)?, Tracer::new(&id)), 0);
        loop {
            reading = self
                .off_thread(move |store| read_on(store, &mut reading.0, &mut reading.1, 0).map(|()| reading))
                .await?;
            let settled = if watcher.is_some() { reading.1.settled() } else { reading.1.spans.len() };
            for span in reading.1.spans.get(sent..settled).unwrap_or_default() {
                let _ = to.send(span.clone()).await;
            }
            sent = settled.max(sent);
            let Some(events) = &mut watcher else { return Ok(()) };
            // Only a record can add a span, and not a piece of a reply.
            let recorded = async {
                loop {
                    match events.next().await? {
                        Some(event) if event.seq == 0 => {}
                        event => return Ok::<_, StoreError>(event.is_some()),
                    }
                }
            };
            tokio::select! {
                goes_on = recorded => if !goes_on? { watcher = None },
                () = to.closed() => return Ok(()),
            }
        }
    }

    /// What each run was given, and how it ended. Nothing that was said is in it.
    pub async fn snapshot(&self, id: Option<String>) -> Result<Value, ServiceError> {
        let id = self.named_or_newest(id).await?;
        let read = move |store: &Store| {
            let (header, mut runs, mut epoch) = (store.header(&id)?, Vec::<Value>::new(), Value::Null);
            for entry in entries(store.records(&id)?) {
                let entry = entry?;
                match (entry.record, runs.last_mut()) {
                    (Record::Run(mut run), _) => {
                        run.options
                            .as_object_mut()
                            .into_iter()
                            .for_each(|options| drop(options.shift_remove("system")));
                        runs.push(json!({"id": run.id, "started_at": entry.at, "sandboxed": run.sandboxed, "limits": run.limits, "options": run.options, "prompt": epoch}));
                    }
                    (Record::Epoch(new), Some(run)) => {
                        let tools: Vec<_> = new.tools.iter().map(|tool| &tool.name).collect();
                        epoch = json!({"provider": new.provider, "model": new.model, "fingerprint": new.fingerprint(), "system_bytes": new.system.len(), "tools": tools});
                        run["prompt"] = epoch.clone();
                    }
                    (Record::End(end), Some(run)) => {
                        run["end"] = json!({"at": entry.at, "status": end.status, "steps": end.steps, "usage": end.usage, "model": end.model})
                    }
                    _ => {}
                }
            }
            let fork = header.fork.map(|fork| json!({"parent": fork.parent, "step": fork.cut().step}));
            Ok(
                json!({"id": id, "origin": header.origin, "workspace": header.workspace, "profile": header.profile, "fork": fork, "runs": runs}),
            )
        };
        self.off_thread(read).await
    }
}
