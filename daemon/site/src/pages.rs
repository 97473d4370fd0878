//! The page, its embedded files, and signing in.

use axum::http::{Method, StatusCode, header};
use axum::response::{Html, IntoResponse, Redirect, Response};
use base64::prelude::{BASE64_STANDARD, Engine};
use schemars::JsonSchema;
use serde::Deserialize;
use sha2::{Digest, Sha256};

use crate::call::Call;
use crate::credentials::is_same;
use crate::problem::Problem;
use crate::routes::{Access, Answer, Nothing, Routes};

const HTML: &[&str] = &["text/html"];
const ASSETS: &[Asset] = include!(concat!(env!("OUT_DIR"), "/assets.rs"));
const SIGN_IN: &str = include_str!("sign_in.html");
const COOKIE_SECONDS: u32 = 30 * 24 * 3600;

struct Asset {
    name: &'static str,
    tag: &'static str,
    plain: &'static [u8],
    gzip: &'static [u8],
}

#[derive(Default, Deserialize, JsonSchema)]
struct SignIn {
    token: Option<String>,
}

pub(crate) fn routes(routes: &mut Routes) {
    let summary = "The web UI, or the sign-in page; with `token`, signs in";
    routes
        .add_raw::<SignIn>("GET /", summary, HTML, |call| {
            Box::pin(async move { front(&call, call.query.as_bytes()) })
        })
        .access = Access::Open;
    let form = routes.add_raw::<SignIn>("POST /", "The sign-in page's form", HTML, |call| {
        Box::pin(async move { front(&call, &call.body) })
    });
    (form.access, form.most_bytes) = (Access::Open, 4 << 10);
    routes.add_raw::<Nothing>("POST /api/sign-out", "Drops the browser's cookie", HTML, |call| {
        Box::pin(async move { Ok(with_cookie(&call, "", 0)) })
    });
    routes.add_raw::<Nothing>("GET /assets/{name}", "A file of the web UI", &["*/*"], |call| {
        Box::pin(async move { asset(&call, call.id()) })
    });
}

fn front(call: &Call, form: &[u8]) -> Answer<Response> {
    let served = &call.served;
    match serde_urlencoded::from_bytes::<SignIn>(form).unwrap_or_default().token {
        Some(token) if is_same(served.token.text(), token.trim()) => {
            served.log.write(format_args!("signed in client={}", call.client));
            Ok(with_cookie(call, &served.token.cookie(), COOKIE_SECONDS))
        }
        Some(_) => {
            let refusal = served.refusal(call.client, "That is not the token. It may have been replaced.");
            Ok(sign_in(refusal.status, &refusal.message))
        }
        None if served.knows(&call.headers, &Method::GET) => asset(call, "index.html"),
        None => Ok(sign_in(StatusCode::UNAUTHORIZED, "")),
    }
}

/// The redirect takes the token out of the address bar.
fn with_cookie(call: &Call, value: &str, seconds: u32) -> Response {
    let secure = if call.header("x-forwarded-proto") == "https" { "; Secure" } else { "" };
    let cookie = format!(
        "{}={value}; Path=/; HttpOnly; SameSite=Strict; Max-Age={seconds}{secure}",
        call.served.cookie_name()
    );
    ([(header::SET_COOKIE, cookie)], Redirect::to("/")).into_response()
}

/// It can load no file, since all need the token. `message` is odek's own words.
fn sign_in(status: StatusCode, message: &str) -> Response {
    let style =
        SIGN_IN.split_once("<style>").and_then(|(_, rest)| rest.split_once("</style>")).unwrap_or_default().0;
    let policy = format!(
        "default-src 'none'; style-src 'sha256-{}'; base-uri 'none'; form-action 'self'; frame-ancestors 'none'",
        BASE64_STANDARD.encode(Sha256::digest(style))
    );
    (status, [(header::CONTENT_SECURITY_POLICY, policy)], Html(SIGN_IN.replace("<!--message-->", message)))
        .into_response()
}

fn asset(call: &Call, name: &str) -> Answer<Response> {
    let asset = ASSETS
        .iter()
        .find(|asset| asset.name == name)
        .ok_or_else(|| Problem::missing("there is no such file"))?;
    let media_type = match name.rsplit('.').next() {
        Some("js") => "text/javascript; charset=utf-8",
        Some("css") => "text/css; charset=utf-8",
        Some("html") => "text/html; charset=utf-8",
        Some("svg") => "image/svg+xml",
        _ => "text/plain; charset=utf-8",
    };
    let headers = [
        (header::CONTENT_TYPE, media_type),
        (header::ETAG, asset.tag),
        (header::CACHE_CONTROL, "private, no-cache"),
        (header::VARY, "accept-encoding"),
    ];
    Ok(if call.header("if-none-match") == asset.tag {
        (StatusCode::NOT_MODIFIED, headers).into_response()
    } else if call.header("accept-encoding").contains("gzip") {
        (headers, [(header::CONTENT_ENCODING, "gzip")], asset.gzip).into_response()
    } else {
        (headers, asset.plain).into_response()
    })
}
