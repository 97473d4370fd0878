use odek_proto::v1::{Bot, Traffic};

use super::count;
use super::table::local;

fn traffic(traffic: &Option<Traffic>) -> String {
    match traffic {
        Some(Traffic { failing_since: Some(since), .. }) => format!("failing since {}", local(since)),
        Some(Traffic { last_success: Some(last), .. }) => format!("ok at {}", local(last)),
        _ => "nothing yet".into(),
    }
}

pub(crate) fn bot(bot: &Bot) -> String {
    let name = bot.username.as_ref().map_or("not connected".into(), |name| format!("@{name}"));
    let profile = bot.profile.iter().map(|profile| format!(" ({profile})")).collect::<String>();
    let refused = bot
        .last_refused_user
        .map(|user| format!("; ignored {}, last from user {user}", count(bot.refused, "update")));
    format!(
        "{name}{profile}: inbound {}; outbound {}{}",
        traffic(&bot.inbound),
        traffic(&bot.outbound),
        refused.unwrap_or_default()
    )
}
