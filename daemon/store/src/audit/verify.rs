//! Finds the first record that was edited, removed, moved or cut off.

use odek_settings::stored;
use serde_json::Value;

use super::{Anchor, Audit, EXPIRED, VERSION};
use crate::StoreError;
use crate::error::Doing;

#[derive(Default)]
pub struct Verified {
    pub records: u64,
    /// How many came before those, and have expired.
    pub expired: u64,
    /// The newest record's signature, for keeping somewhere else.
    pub head: String,
    /// The first record that is wrong or missing, and what is wrong.
    pub fault: Option<(u64, String)>,
}

#[derive(Default)]
struct Walk {
    reached: Anchor,
    fault: Option<&'static str>,
    /// How many records are missing from the start, and how many the log says have expired.
    missing: Option<u64>,
    expired: u64,
}

impl Walk {
    fn step(&mut self, record: Result<Value, &'static str>) {
        let number = |record: &Value, field: &str| record[field].as_u64().unwrap_or(0);
        if let (None, Ok(first)) = (self.missing, &record) {
            self.reached.seq = number(first, "seq").saturating_sub(1);
            self.reached.hmac = first["prev"].as_str().unwrap_or("").into();
        }
        self.missing.get_or_insert(self.reached.seq);
        if let Some(record) = record.as_ref().ok().filter(|record| record["event"] == EXPIRED) {
            self.expired = self.expired.max(number(record, "through"));
        }
        let follows =
            |record: &Value| record["seq"] == self.reached.seq + 1 && record["prev"] == self.reached.hmac;
        match record {
            _ if self.fault.is_some() => {}
            Ok(record) if follows(&record) => self.reached.advance_to(&record),
            Ok(_) => self.fault = Some("was removed or moved"),
            Err(what) => self.fault = Some(what),
        }
    }
}

impl Audit {
    /// `noted` is a head from an earlier check, which the log must still hold. It blocks.
    pub fn verify(&self, noted: Option<&str>) -> Result<Verified, StoreError> {
        let live = self.chain().as_ref().map(|chain| chain.head.clone());
        let head = live
            .map_or_else(|| stored::read(&self.anchor, VERSION), |head| Ok(Some(head)))
            .doing("read", &self.anchor)?;
        let (mut walk, mut has_noted) = (Walk::default(), noted.is_none());
        self.each_line(|line| {
            let key = head.as_ref().ok_or("cannot be checked: the anchor and its key are gone");
            walk.step(key.and_then(|key| key.genuine(line).ok_or("was edited, or its key was replaced")));
            has_noted |= noted == Some(&walk.reached.hmac);
        })?;
        let (Walk { reached, fault, expired, .. }, missing) = (&walk, walk.missing.unwrap_or(0));
        let is_short = head.is_some_and(|head| head.seq > reached.seq);
        let at_end = fault
            .or(is_short.then_some("and all after it were cut off"))
            .or((!has_noted).then_some("or an earlier one is gone: none has the given head"));
        let at_start = (missing > *expired).then_some((expired + 1, "was removed or moved"));
        let fault = at_start.or(at_end.map(|what| (reached.seq + 1, what)));
        let fault = fault.map(|(number, what)| (number, format!("record {number} {what}")));
        Ok(Verified { records: reached.seq - missing, expired: missing, head: walk.reached.hmac, fault })
    }
}
