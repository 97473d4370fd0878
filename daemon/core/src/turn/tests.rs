use super::*;
use crate::{Content, Entry, Intent, Limits, Outcome, RunStart, Time, ToolSpec, Usage, UserMessage};

fn start(max_iterations: u32) -> Session {
    let tool = |name: &str, read_only| ToolSpec {
        name: name.into(),
        description: String::new(),
        parameters: Default::default(),
        read_only,
    };
    let mut session = Session::new("s", Time::default());
    let epoch = Epoch { tools: vec![tool("read", true), tool("write", false)], ..Epoch::default() };
    add(&mut session, [run(max_iterations), Record::Epoch(epoch), Record::User(UserMessage::new("go"))]);
    session
}

fn run(max_iterations: u32) -> Record {
    let limits = Limits { max_iterations, max_parallel: 2, ..Limits::default() };
    Record::Run(RunStart { limits, ..RunStart::default() })
}

fn add(session: &mut Session, records: impl IntoIterator<Item = Record>) {
    for record in records {
        session.apply(Entry { seq: session.seq + 1, at: Time::default(), record });
    }
}

fn call(id: &str, name: &str) -> ToolCall {
    ToolCall::received(id.into(), name.into(), "{}".into(), false)
}

fn reply(contents: impl IntoIterator<Item = Content>) -> Record {
    let blocks = contents.into_iter().map(Into::into).collect();
    let (provider, model) = ("p".into(), "m".into());
    Record::Reply(Reply {
        provider,
        model,
        blocks,
        finish: Finish::Complete,
        usage: Usage::default(),
        asked: None,
    })
}

fn calls(calls: &[(&str, &str)]) -> Record {
    reply(calls.iter().map(|(id, name)| Content::Call(call(id, name))))
}

fn intent(id: &str) -> Record {
    Record::Intent(Intent { call_id: id.into(), ..Intent::default() })
}

fn result(id: &str, outcome: Outcome) -> Record {
    Record::Result(call(id, "any").result(outcome, "text"))
}

/// Appends what the machine decides by itself, up to the first effect that needs the world.
fn settle(session: &mut Session) -> Effect {
    loop {
        match session.next_effect(Time::default()) {
            Effect::Append(records) => add(session, records),
            effect => return effect,
        }
    }
}

fn batch(session: &mut Session) -> Vec<String> {
    let Effect::Run(calls) = settle(session) else { panic!("no calls to run") };
    add(session, calls.iter().map(|call| result(&call.id, Outcome::Ok)));
    calls.into_iter().map(|call| call.id).collect()
}

fn end(session: &mut Session) -> End {
    let Effect::End(end) = settle(session) else { panic!("the run goes on") };
    add(session, [Record::End(end.clone())]);
    end
}

#[test]
fn neighbouring_reads_run_together_and_never_overtake_a_write() {
    let mut session = start(9);
    add(&mut session, [calls(&[("a", "read"), ("b", "read"), ("c", "read"), ("d", "write"), ("e", "read")])]);
    assert_eq!(batch(&mut session), ["a", "b"]);
    assert_eq!(batch(&mut session), ["c"]);
    assert_eq!(batch(&mut session), ["d"]);
    assert_eq!(batch(&mut session), ["e"]);
    assert_eq!(settle(&mut session), Effect::Ask { allow_calls: true });
}

#[test]
fn a_started_call_is_never_run_again_but_the_next_one_is_run() {
    let mut session = start(9);
    add(&mut session, [calls(&[("a", "write"), ("b", "write")]), intent("a"), run(9)]);
    assert_eq!(batch(&mut session), ["b"]);
    let Some(Message::Results(results)) = session.messages().last() else { panic!() };
    assert_eq!(results.iter().map(|r| r.outcome).collect::<Vec<_>>(), [Outcome::Unknown, Outcome::Ok]);
}

#[test]
fn a_change_between_failures_allows_more_attempts() {
    let mut session = start(99);
    for _ in 0..5 {
        add(&mut session, [calls(&[("a", "read")])]);
        assert!(matches!(settle(&mut session), Effect::Run(_)));
        add(&mut session, [result("a", Outcome::Failed), calls(&[("b", "write")]), result("b", Outcome::Ok)]);
    }
    for _ in 0..3 {
        add(&mut session, [calls(&[("a", "read")]), result("a", Outcome::Failed)]);
    }
    add(&mut session, [calls(&[("a", "read")])]);
    assert!(end(&mut session).error.unwrap().contains("3 times"));
}

#[test]
fn the_limit_brings_a_summary_and_a_resumed_run_goes_on() {
    let mut session = start(1);
    add(&mut session, [calls(&[("a", "read")]), result("a", Outcome::Ok)]);
    assert_eq!(settle(&mut session), Effect::Ask { allow_calls: false });
    add(&mut session, [reply([Content::Text("half".into())])]);
    let end = end(&mut session);
    assert_eq!(
        (end.status, end.text),
        (Status::BudgetExhausted, format!("{}\nhalf", Limit::Iterations.marker()))
    );
    add(&mut session, [run(1)]);
    assert_eq!(settle(&mut session), Effect::Ask { allow_calls: true });
}

#[test]
fn an_empty_reply_is_left_out_and_asked_for_once_more() {
    let mut session = start(9);
    add(&mut session, [reply([Content::Text(" ".into())])]);
    assert_eq!(settle(&mut session), Effect::Ask { allow_calls: true });
    add(&mut session, [reply([])]);
    assert_eq!(end(&mut session).status, Status::Error);
    assert_eq!(session.messages().len(), 1);
}

#[test]
fn calls_and_results_pair_up_whichever_records_are_lost() {
    let mut random = fastrand::Rng::with_seed(1);
    for _ in 0..500 {
        let mut session = start(99);
        for _ in 0..4 {
            let step = [calls(&[("a", "read"), ("b", "write")]), intent("a"), result("a", Outcome::Ok)];
            let rest = [intent("b"), result("b", Outcome::Ok), Record::Trim { dropped: random.usize(..4) }];
            add(&mut session, step.into_iter().chain(rest).filter(|_| random.u8(..4) > 0));
        }
        add(&mut session, [Record::User(UserMessage::new("next"))]);
        assert!(matches!(session.messages()[0], Message::User(_)));
        for pair in session.messages().windows(2) {
            match pair {
                [Message::Assistant(reply), Message::Results(results)] => {
                    assert!(
                        reply.calls().map(|call| &call.id).eq(results.iter().map(|result| &result.call_id))
                    );
                }
                [Message::Assistant(_), _] | [_, Message::Results(_)] => panic!("unpaired: {pair:?}"),
                _ => {}
            }
        }
    }
}
