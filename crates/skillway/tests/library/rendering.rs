use insta::assert_snapshot;
use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use serde_json::{Value, json};
use skillway::Content;
use skillway::internal::signature;

use crate::{Recorder, hub_of};

fn signature_of(schema: Value) -> String {
    signature(&serde_json::from_value(json!({"name": "t", "inputSchema": schema})).unwrap())
}

fn tracker() -> Recorder {
    let definitions = json!({
        "person": {"type": "object", "properties": {"id": {"type": "string", "description": "From the staff list."}, "boss": {"$ref": "#/$defs/person"}}, "required": ["id"]},
        "unused": {"type": "object"},
    });
    let project = json!({"type": "string", "description": "The slug from the address bar."});
    let create = json!({
        "name": "create_ticket",
        "description": "Opens a ticket. It notifies the owner.\n\nNot for outages.",
        "inputSchema": {"type": "object", "$defs": definitions, "required": ["project", "title"], "properties": {
            "owner": {"anyOf": [{"$ref": "#/$defs/person"}, {"type": "null"}]},
            "project": project,
            "title": {"type": "string", "description": "The ticket's title", "maxLength": 80},
            "priority": {"enum": ["low", "high"], "default": "low", "description": "High pages whoever is on call."},
            "steps": {"type": "array", "items": {"type": "object", "properties": {"text": {"type": "string", "description": "One action."}}}},
        }},
        "outputSchema": {"type": "object", "properties": {"number": {"type": "integer"}}, "required": ["number"]},
    });
    let list = json!({
        "name": "list_tickets",
        "description": "Lists tickets.",
        "annotations": {"readOnlyHint": true},
        "inputSchema": {"type": "object", "$defs": definitions, "properties": {"project": project, "by": {"type": "array", "items": {"$ref": "#/$defs/person"}}}},
    });
    Recorder::new("tracker", json!([create, list]))
}

#[tokio::test]
async fn a_skill_md_shows_shared_definitions_and_notes_once() {
    assert_snapshot!(hub_of([tracker()]).activate("tracker").await.unwrap().skill_md);
}

#[tokio::test]
async fn a_tools_page_holds_all_that_is_known_of_it() {
    let Content::File(path, page) = hub_of([tracker()]).read("tracker", "create_ticket").await.unwrap() else {
        panic!("not a file")
    };
    assert_eq!(path.as_str(), "tools/create_ticket.md");
    assert_snapshot!(str::from_utf8(&page).unwrap());
}

#[tokio::test]
async fn two_definitions_of_one_name_stay_two() {
    let tool = |name: &str, field: &str| json!({"name": name, "inputSchema": {"$defs": {"Item": {"properties": {field: {}}}}, "properties": {"item": {"$ref": "#/$defs/Item"}}}});
    let text = hub_of([Recorder::new("s", json!([tool("a", "x"), tool("b", "y"), tool("c", "x")]))])
        .activate("s")
        .await
        .unwrap()
        .skill_md;
    assert!(text.ends_with("- `a(item?: Item)`\n- `b(item?: Item_2)`\n- `c(item?: Item)`\n\n### Types\n\n- `Item = {x?: any}`\n- `Item_2 = {y?: any}`\n"), "{text}");
}

#[test]
fn every_form_of_schema_has_a_useful_signature() {
    for (schema, expected) in [
        (json!({"type": ["string", "null"]}), "string|null"),
        (json!({"const": 1}), "1"),
        (json!({"type": "array", "items": {"type": ["string", "integer"]}}), "(string|integer)[]"),
        (json!({"type": "array", "prefixItems": [{"type": "number"}, true]}), "[number, any]"),
        (json!({"type": "object", "additionalProperties": {"type": "boolean"}}), "{[key]: boolean}"),
        (json!({"allOf": [{"properties": {"a": false}}, {"type": "object"}]}), "{a?: never} & object"),
        (json!({"$ref": "#/definitions/id"}), "string"),
        (json!({"$ref": "https://example.com/a.json"}), "any"),
        (json!({"enum": ["a`b\n"]}), r#""a\u0060b\n""#),
    ] {
        let whole = json!({"properties": {"p": schema}, "required": ["p"], "definitions": {"id": {"type": "string"}}});
        assert_eq!(signature_of(whole), format!("t(p: {expected})"));
    }
    let composed = json!({"$ref": "#/$defs/base", "$defs": {"base": {"properties": {"a": {}}, "required": ["a"]}}, "oneOf": [{"properties": {"b c": {}}, "required": ["b c"]}]});
    assert_eq!(signature_of(composed), r#"t(a: any, "b c"?: any)"#);
}

/// Keywords with values of every kind, right or wrong, and references that loop.
fn any_schema() -> impl Strategy<Value = Value> {
    let leaf = prop::sample::select(
        json!([true, 1, "object", "array", "string", "#", "#/properties/p", "#/properties/p/items", "#/é", null])
            .as_array()
            .unwrap()
            .clone(),
    );
    let key = prop::sample::select(vec![
        "type",
        "$ref",
        "properties",
        "items",
        "anyOf",
        "allOf",
        "enum",
        "required",
        "additionalProperties",
        "default",
        "p",
    ]);
    leaf.prop_recursive(5, 40, 4, move |inner| {
        prop_oneof![
            prop::collection::vec(inner.clone(), 0..3).prop_map(Value::from),
            prop::collection::vec((key.clone(), inner), 0..4).prop_map(Value::from_iter),
        ]
    })
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 1000, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn any_schema_renders_and_any_call_to_it_is_answered(schema in any_schema(), argument in any_schema()) {
        let whole = json!({"properties": {"p": schema}});
        prop_assert!(signature_of(whole.clone()).starts_with("t(p?: "));
        let outcome = tokio::runtime::Builder::new_current_thread().enable_time().build().unwrap().block_on(async {
            let call = skillway::ToolCall::new("t", [("p".to_owned(), argument)].into_iter().collect());
            hub_of([Recorder::new("s", json!([{"name": "t", "inputSchema": whole}]))]).call("s", call).await
        });
        let is_answered = matches!(outcome, Ok(_) | Err(skillway::Error::Arguments { .. }));
        prop_assert!(is_answered, "{:?}", outcome);
    }
}
