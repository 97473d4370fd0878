//! The OpenAPI document, made from the routes and their types.

use schemars::SchemaGenerator;
use schemars::generate::SchemaSettings;
use serde_json::{Value, json};

use crate::routes::{self, Access, JSON, Nothing, Route, Routes};

const SCHEMAS: &str = "/components/schemas";

pub(crate) fn routes(routes: &mut Routes) {
    routes.add("GET /api/openapi.json", "This document", async |_, Nothing {}| Ok(document()));
}

fn document() -> Value {
    let settings = SchemaSettings::draft2020_12().with(|settings| settings.definitions_path = SCHEMAS.into());
    let (mut generator, mut paths) = (settings.into_generator(), json!({}));
    for route in routes::all() {
        paths[route.path][route.method.as_str().to_lowercase()] = operation(&route, &mut generator);
    }
    let mut schemas = Value::from(generator.take_definitions(true));
    let fields = json!({"message": {"type": "string"}, "type": {"type": "string"}});
    schemas["Problem"] =
        json!({"type": "object", "properties": {"error": {"type": "object", "properties": fields}}});
    json!({
        "openapi": "3.1.0",
        "info": {"title": "odek", "version": odek_proto::VERSION},
        "security": [{"token": []}],
        "paths": paths,
        "components": {"schemas": schemas, "securitySchemes": {"token": {"type": "http", "scheme": "bearer"}}},
    })
}

fn operation(route: &Route, generator: &mut SchemaGenerator) -> Value {
    let (input, output) = ((route.input)(generator).to_value(), (route.output)(generator));
    let content: Value = route.media_types.iter().map(|kind| (*kind, json!({"schema": output}))).collect();
    let problem = json!({JSON: {"schema": {"$ref": format!("#{SCHEMAS}/Problem")}}, "text/html": {}});
    let words = route.path.split(|c: char| !c.is_ascii_alphanumeric()).filter(|word| !word.is_empty());
    let mut operation = json!({
        "operationId": words.fold(route.method.as_str().to_lowercase(), |id, word| id + "_" + word),
        "summary": route.summary,
        "responses": {
            route.status.as_str(): {"description": "It is done", "content": content},
            "default": {"description": "Why it is not", "content": problem},
        },
    });
    let placeholders = route.path.split('/').filter_map(|part| part.strip_prefix('{')?.strip_suffix('}'));
    let mut parameters: Vec<_> = placeholders
        .map(|name| json!({"name": name, "in": "path", "required": true, "schema": {"type": "string"}}))
        .collect();
    if route.has_body() {
        let kind = if route.path == "/" { "application/x-www-form-urlencoded" } else { JSON };
        operation["requestBody"] = json!({"content": {kind: {"schema": input}}});
    } else {
        parameters.extend(query(&input, generator));
    }
    operation["parameters"] = parameters.into();
    if route.access != Access::Token {
        operation["security"] = json!([]);
    }
    operation
}

fn query(reference: &Value, generator: &SchemaGenerator) -> Vec<Value> {
    let name = reference["$ref"].as_str().and_then(|path| path.rsplit('/').next());
    let schema = name.and_then(|name| generator.definitions().get(name)).unwrap_or(reference);
    let is_required =
        |name: &String| schema["required"].as_array().is_some_and(|names| names.iter().any(|it| it == name));
    let fields = schema["properties"].as_object().into_iter().flatten();
    fields.map(|(name, field)| json!({"name": name, "in": "query", "required": is_required(name), "schema": field})).collect()
}
