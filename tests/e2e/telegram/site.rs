//! A chat's run, as the web UI sees it.

use super::*;
use crate::site::Site;

#[test]
fn a_chats_run_is_listed_and_approved_over_http() {
    let phone = Phone::new(echo);
    let site = Site::open(&phone.rig, &[]);
    phone.say("$ git stash drop 2>/dev/null; echo '\u{202e}'; echo $((6*7))");
    let asked = phone.gets("Approval needed");
    assert_eq!(site.get("/api/runs")[0]["status"], "waiting");
    let question = site.get("/api/approvals")[0].take();
    assert_has(question["call"].as_str().unwrap(), "‹U+202E›");
    site.send(
        &format!("POST /api/approvals/{}", question["id"].as_str().unwrap()),
        json!({"action": "approve"}),
    )
    .is(200);
    phone.gets("42");
    wait_until("the answer is shown", || phone.buttons(&asked)[0]["text"] == "✓ Approved");
}
