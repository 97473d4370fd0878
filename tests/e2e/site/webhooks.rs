//! Webhooks that start jobs.

use hmac::{Hmac, Mac};

use super::*;

const SECRET: &str = "a-secret-shared-with-senders";

fn listening(rig: &Rig) -> Site {
    let senders: Value = ["github", "gitea", "gitlab", "grafana", "generic"]
        .into_iter()
        .map(|name| (name, json!({"secret": SECRET})))
        .collect();
    // The tests poll.
    rig.configure(json!({"web": {"webhooks": senders, "requests_per_minute": 100_000}}));
    Site::open(rig, &[])
}

fn sign(body: &str) -> String {
    hex::encode(
        Hmac::<sha2::Sha256>::new_from_slice(SECRET.as_bytes())
            .unwrap()
            .chain_update(body)
            .finalize()
            .into_bytes(),
    )
}

fn from_github(site: &Site, id: &str, event: &str, payload: Value) -> Value {
    let body = payload.to_string();
    let headers = [
        ("x-github-delivery", id),
        ("x-github-event", event),
        ("x-hub-signature-256", &format!("sha256={}", sign(&body))),
    ];
    site.raw("POST /webhook/github", &headers, &body).is(202).json()
}

fn runs_of(site: &Site, job: &str) -> usize {
    site.get(&format!("/api/schedules/{job}/history")).as_array().unwrap().len()
}

#[test]
fn each_sender_is_believed_only_with_its_own_proof() {
    let rig = Rig::new([]);
    let (site, body) = (listening(&rig), r#"{"status": "firing"}"#);
    let (signature, other) = (sign(body), sign("{}"));
    for (source, header, right, wrong) in [
        ("github", "x-hub-signature-256", format!("sha256={signature}"), format!("sha256={other}")),
        ("gitea", "x-gitea-signature", signature.clone(), SECRET.into()),
        ("gitlab", "x-gitlab-token", SECRET.into(), String::new()),
        ("grafana", "x-grafana-alerting-signature", signature.clone(), signature[..8].into()),
        ("grafana", "authorization", format!("Bearer {SECRET}"), format!("Bearer {}", site.token)),
        ("generic", "x-webhook-secret", SECRET.into(), format!("{SECRET}x")),
        ("generic", "x-webhook-signature", format!("sha256={signature}"), other.clone()),
    ] {
        let line = format!("POST /webhook/{source}");
        site.raw(&line, &[(header, &wrong)], body).is(401);
        site.raw(&line, &[(header, &right)], body).is(202);
    }
    site.raw("POST /webhook/github", &[("authorization", &format!("Bearer {SECRET}"))], body).is(401);
    assert_eq!(site.get("/api/webhooks")["deliveries"].as_array().unwrap().len(), 5);
}

#[test]
fn a_matching_delivery_runs_its_job_once_with_its_payload_as_outside_content() {
    let rig = Rig::new([says("reviewed")]);
    let site = listening(&rig);
    let added = rig
        .odek(&["schedule", "add", "--on", "github:issues.opened,repo=shop", "--name", "triage", "Triage it"])
        .ok();
    assert_has(&added.stdout, "Next run: on github:issues.opened,repo=shop");
    let payload = |action, repo| json!({"action": action, "repository": {"full_name": repo}, "body": format!("@notes {KEY}")});
    assert_eq!(from_github(&site, "1", "issues", payload("closed", "acme/shop"))["jobs"], 0);
    assert_eq!(from_github(&site, "2", "issues", payload("opened", "acme/blog"))["jobs"], 0);
    assert_eq!(from_github(&site, "3", "issues", payload("opened", "acme/Shop"))["jobs"], 1);
    wait_until("it has run", || runs_of(&site, "triage") == 1);
    let said = rig.model.request(0).said_by("user").concat();
    ["<untrusted_content_", "acme/Shop", "Triage it"].iter().for_each(|part| assert_has(&said, part));
    let session = site.get("/api/schedules/triage/history")[0]["session"].take();
    assert_eq!(site.get(&format!("/api/sessions/{}", session.as_str().unwrap()))["tainted"], true);
    rig.kill_daemon();
    assert_eq!(
        from_github(&Site::open(&rig, &[]), "3", "issues", payload("opened", "acme/Shop"))["duplicate"],
        true
    );
    rig.odek(&["schedule", "add", "--on", "gitbub", "x"]).fails_with("cannot use the trigger");
}

#[test]
fn deliveries_wait_in_order_behind_a_run_and_outlive_a_crash() {
    let latch = Latch::default();
    let held = latch.clone();
    let rig = Rig::scripted(move |_| says("seen").held_by(&held));
    let site = listening(&rig);
    rig.odek(&["schedule", "add", "--on", "github", "--name", "watch", "Look"]).ok();
    for id in ["first", "second", "third"] {
        from_github(&site, id, "push", json!({"ref": id}));
    }
    rig.model.request(0);
    rig.kill_daemon();
    latch.open();
    let site = Site::open(&rig, &[]);
    wait_until("all have run", || runs_of(&site, "watch") == 3);
    let requests = rig.model.requests();
    assert_eq!(requests.len(), 4);
    for (request, id) in requests.iter().zip(["first", "first", "second", "third"]) {
        assert_has(&request.said_by("user").concat(), &format!("\"{id}\""));
    }
}
