//! Skills from closures, and the registry.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use serde_json::json;
use skillway::{Content, Error, ErrorKind, Hub, Outcome, SkillBuilder, ToolCall, schemars};

#[derive(serde::Deserialize, schemars::JsonSchema)]
pub struct Small {
    /// A small number.
    n: u8,
}

pub fn doubler(name: &str) -> SkillBuilder {
    SkillBuilder::new(name, "Doubles numbers.").tool("double", "Doubles.", async |Small { n }| {
        assert!(n != 13, "as asked");
        Ok(json!({"twice": n.checked_mul(2).ok_or("too large")?}))
    })
}

#[tokio::test]
async fn a_closure_is_called_through_the_hubs_checks_and_events() {
    let hub = Hub::new();
    hub.register(doubler("math").alias("twice").file("a/b.md", "B").build().unwrap()).await.unwrap();
    let mut events = hub.events();
    let entry = hub.find("math").await.unwrap();
    assert_eq!(entry.tools()[0].input_schema["properties"]["n"]["description"], "A small number.");
    let call = async |n: serde_json::Value| hub.call("math", ToolCall::with("twice", [("n", n)])).await;
    assert_eq!(call(2.into()).await.unwrap().structured_content, Some(json!({"twice": 4})));
    assert_eq!(call(200.into()).await.unwrap().content[0].as_text().unwrap().text, "too large");
    for wrong in [json!("two"), json!(2.0), json!(13)] {
        call(wrong).await.unwrap_err();
    }
    let usage = Outcome::Error(ErrorKind::Usage);
    let failed = Outcome::Error(ErrorKind::Failed);
    assert_eq!(
        [(); 5].map(|()| events.try_recv().unwrap().outcome),
        [Outcome::Done, Outcome::ToolError, usage, usage, failed]
    );
    assert!(matches!(hub.read("math", "a/b.md").await, Ok(Content::File(_, bytes)) if *bytes == *b"B"));
    assert_eq!(hub.search("double", 1).await.hits[0].entry.name(), "math");
}

#[test]
fn what_breaks_a_rule_is_an_error_of_build() {
    let json_tool = |schema| doubler("a").json_tool("t", "", schema, async |_| Ok(()));
    for (builder, said) in [
        (doubler("Not A Name"), "name"),
        (SkillBuilder::new("a", ""), "description"),
        (doubler("a").file("../x", ""), "../x"),
        (doubler("a").tool("double", "", async |()| Ok(())), "two tools"),
        (doubler("a").tool("a b", "", async |()| Ok(())), "tool name"),
        (doubler("a").tool("t", "", async |n: u8| Ok(n)), "must be a struct"),
        (json_tool(json!({"type": 7})), "cannot be used"),
        (SkillBuilder::new("a", "A.").read_only(), "must follow a tool"),
    ] {
        let error = builder.build().unwrap_err().to_string();
        assert!(error.contains(said), "{error}");
    }
}

#[tokio::test]
async fn a_name_that_is_taken_is_an_error_that_names_both() {
    let hub = crate::hub_of([crate::Recorder::new("other", json!([]))]);
    hub.register(doubler("first").build().unwrap()).await.unwrap();
    let fixed = SkillBuilder::new("third", "Third.").tool("call_tool", "", async |()| Ok(()));
    let mut errors = Vec::new();
    for skill in [doubler("first"), doubler("other"), doubler("second"), fixed] {
        errors.push(hub.register(skill.build().unwrap()).await.unwrap_err().to_string());
    }
    insta::assert_snapshot!(errors.join("\n"));
    hub.register_prefixed(doubler("second").build().unwrap()).await.unwrap();
    assert_eq!(hub.catalog().await.entries().len(), 3);
}

#[tokio::test]
async fn a_skill_is_initialised_once_and_closed_when_it_is_unregistered() {
    let hub = Hub::new();
    let runs = Arc::new(AtomicUsize::new(0));
    let counting = |weight| {
        let runs = runs.clone();
        move || {
            runs.fetch_add(weight, Ordering::Relaxed);
            async { Ok(()) }
        }
    };
    hub.register(doubler("math").on_init(counting(1)).on_close(counting(10)).build().unwrap()).await.unwrap();
    let call = || hub.call("math", ToolCall::with("double", [("n", 1)]));
    tokio::try_join!(call(), call()).unwrap();
    hub.register_prefixed(doubler("more").build().unwrap()).await.unwrap();
    call().await.unwrap();
    assert_eq!(
        (hub.unregister("math").await, hub.unregister("math").await, runs.load(Ordering::Relaxed)),
        (true, false, 11)
    );
    assert!(matches!(call().await, Err(Error::UnknownSkill { .. })));
}
