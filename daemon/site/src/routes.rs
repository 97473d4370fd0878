//! The one table of routes, from which both the router and the OpenAPI document are made.

use std::sync::Arc;

use axum::http::{Method, StatusCode, header};
use axum::response::{IntoResponse, Response};
use futures_util::future::BoxFuture;
use schemars::{JsonSchema, Schema, SchemaGenerator};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::call::Call;
use crate::problem::Problem;
use crate::{api, metrics, openai, openapi, pages, webhooks};

pub(crate) const JSON: &str = "application/json";
pub(crate) const EVENT_STREAM: &str = "text/event-stream";
const MOST_BODY_BYTES: usize = 1 << 20;
/// The attachments at their limit in Base64, and a task at its own.
pub(crate) const MOST_PROMPT_BYTES: usize = 16 << 20;

pub(crate) type Answer<T> = Result<T, Problem>;
type Handler = Arc<dyn Fn(Call) -> BoxFuture<'static, Answer<Response>> + Send + Sync>;
pub(crate) type Describe = fn(&mut SchemaGenerator) -> Schema;

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Access {
    Token,
    /// Its handler checks the sender's signature.
    Signature,
    Open,
}

#[derive(Clone)]
pub(crate) struct Route {
    pub method: Method,
    pub path: &'static str,
    pub summary: &'static str,
    pub access: Access,
    pub most_bytes: usize,
    pub status: StatusCode,
    pub media_types: &'static [&'static str],
    /// The body if it takes one, and otherwise the query.
    pub input: Describe,
    pub output: Describe,
    pub handler: Handler,
}

/// The input of a route that takes none.
#[derive(Deserialize, JsonSchema)]
pub(crate) struct Nothing {}

#[derive(Default)]
pub(crate) struct Routes(pub Vec<Route>);

pub(crate) fn all() -> Vec<Route> {
    let mut routes = Routes::default();
    for add in
        [pages::routes, api::routes, openai::routes, webhooks::routes, metrics::routes, openapi::routes]
    {
        add(&mut routes);
    }
    routes.0
}

impl Routes {
    /// `line` is a method and a path. The handler's answer is sent as JSON.
    pub fn add<I, O, F>(
        &mut self,
        line: &'static str,
        summary: &'static str,
        handle: impl Fn(Call, I) -> F + Send + Sync + 'static,
    ) -> &mut Route
    where
        I: DeserializeOwned + JsonSchema + 'static,
        O: Serialize + JsonSchema,
        F: Future<Output = Answer<O>> + Send + 'static,
    {
        let has_body = !line.starts_with("GET") && !line.starts_with("DELETE");
        let handler: Handler = Arc::new(move |call| {
            let answering = input(&call, has_body).map(|input| handle(call, input));
            Box::pin(async move { Ok(json(StatusCode::OK, &answering?.await?)) })
        });
        self.push(
            line,
            summary,
            (SchemaGenerator::subschema_for::<I>, SchemaGenerator::subschema_for::<O>),
            handler,
        )
    }

    /// For a handler that reads its input, which is an `I`, and makes its response by itself.
    pub fn add_raw<I: JsonSchema>(
        &mut self,
        line: &'static str,
        summary: &'static str,
        media_types: &'static [&'static str],
        handle: fn(Call) -> BoxFuture<'static, Answer<Response>>,
    ) -> &mut Route {
        let route = self.push(
            line,
            summary,
            (SchemaGenerator::subschema_for::<I>, |_| true.into()),
            Arc::new(handle),
        );
        route.media_types = media_types;
        route
    }

    fn push(
        &mut self,
        line: &'static str,
        summary: &'static str,
        (input, output): (Describe, Describe),
        handler: Handler,
    ) -> &mut Route {
        let (method, path) = line.split_once(' ').unwrap_or_default();
        let (method, access, status) = (method.parse().unwrap_or_default(), Access::Token, StatusCode::OK);
        let most_bytes = MOST_BODY_BYTES;
        self.0.push_mut(Route {
            method,
            path,
            summary,
            access,
            most_bytes,
            status,
            media_types: &[JSON],
            input,
            output,
            handler,
        })
    }
}

impl Route {
    pub fn has_body(&self) -> bool {
        ![Method::GET, Method::DELETE].contains(&self.method)
    }
}

pub(crate) fn input<I: DeserializeOwned>(call: &Call, is_body: bool) -> Answer<I> {
    if !is_body {
        let read = serde_urlencoded::from_str(&call.query);
        return read.map_err(|error| Problem::invalid(format!("cannot use the query: {error}")));
    }
    let refuse =
        |error: &dyn std::fmt::Display| Problem::invalid(format!("cannot use the body as JSON: {error}"));
    let body = if call.body.is_empty() { &b"{}"[..] } else { &call.body };
    // Through a tree, so that each type's reader is compiled once.
    let tree: serde_json::Map<_, _> = serde_json::from_slice(body).map_err(|error| refuse(&error))?;
    serde_path_to_error::deserialize(serde_json::Value::Object(tree)).map_err(|error| refuse(&error))
}

pub(crate) fn json(status: StatusCode, value: &impl Serialize) -> Response {
    match serde_json::to_vec(value) {
        Ok(body) => (status, [(header::CONTENT_TYPE, JSON)], body).into_response(),
        Err(error) => Problem::new(StatusCode::INTERNAL_SERVER_ERROR, error).into_response(),
    }
}
