//! Mounting tools for one conversation.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};

use serde_json::json;
use skillway::{Conversation, Hub, SkillBuilder, ToolCall};

use crate::building::doubler;

/// The names of the mounted tools.
async fn mounted(conversation: &mut Conversation) -> Vec<String> {
    let names = conversation.tools().await.into_iter().map(|tool| tool.name.into_owned());
    names.filter(|name| conversation.mounted(name).is_some()).collect()
}

#[tokio::test]
async fn two_conversations_at_once_see_only_their_own_tools() {
    let hub = Hub::new();
    for name in ["left", "2nd"] {
        hub.register_prefixed(doubler(name).build().unwrap()).await.unwrap();
    }
    let talk = |own: &'static str| {
        let mut conversation = Conversation::new(hub.clone());
        tokio::spawn(async move {
            conversation.activate(own, &[]).await.unwrap();
            tokio::task::yield_now().await;
            let mut failures = Vec::new();
            for tool in ["left_double", "s2nd_double"] {
                failures.push(conversation.call(ToolCall::with(tool, [("n", 1)])).await.is_error == Some(true));
            }
            (mounted(&mut conversation).await, failures)
        })
    };
    let (left, second) = tokio::try_join!(talk("left"), talk("2nd")).unwrap();
    assert_eq!(
        [left, second],
        [(vec!["left_double".into()], vec![false, true]), (vec!["s2nd_double".into()], vec![true, false])]
    );
}

#[tokio::test]
async fn a_failed_start_can_be_retried_and_each_change_is_hooked_once() {
    let hub = Hub::new();
    let is_up = AtomicBool::new(false);
    let log = Arc::new(Mutex::new(String::new()));
    let init =
        move || std::future::ready(if is_up.swap(true, Ordering::Relaxed) { Ok(()) } else { Err("not yet".into()) });
    hub.register(doubler("math").on_init(init).build().unwrap()).await.unwrap();
    let hook = |sign: char| {
        let log = log.clone();
        move |skill: &str| log.lock().unwrap().push_str(&format!("{sign}{skill}"))
    };
    let mut conversation = Conversation::new(hub.clone()).on_activate(hook('+')).on_deactivate(hook('-'));
    conversation.activate("math", &[]).await.unwrap_err();
    assert!(conversation.active().is_empty());
    let first = conversation.activate("math", &[]).await.unwrap();
    assert_eq!((conversation.activate("math", &[]).await.unwrap(), mounted(&mut conversation).await.len()), (first, 1));
    conversation.call(ToolCall::with("deactivate_skill", [("name", "math")])).await;
    assert!(mounted(&mut conversation).await.is_empty());
    assert!(!conversation.deactivate("math").await);
    conversation.activate("math", &[]).await.unwrap();
    hub.unregister("math").await;
    assert!(conversation.tools().await.is_empty());
    assert_eq!(*log.lock().unwrap(), "+math-math+math-math");
}

#[tokio::test]
async fn a_big_skill_is_mounted_in_part_and_the_least_used_tool_makes_room() {
    let hub = Hub::new();
    let prose = "word ".repeat(300);
    let add = |skill: SkillBuilder, name| skill.json_tool(name, &prose, json!({}), async |_| Ok("done"));
    hub.register(["a", "b", "c.d"].into_iter().fold(SkillBuilder::new("big", "Big."), add).build().unwrap())
        .await
        .unwrap();
    let mut conversation = Conversation::new(hub).budget(skillway::format::estimate_tokens(&prose) * 5 / 2);
    assert!(conversation.activate("big", &[]).await.unwrap().ends_with("describes them: a, b, c.d"));
    assert!(conversation.tools().await.iter().any(|tool| tool.name == "search_skills"));
    conversation.activate("big", &["a", "b", "c.d"]).await.unwrap_err();
    conversation.activate("big", &["a", "b"]).await.unwrap();
    conversation.call(ToolCall::new("big_a", Default::default())).await;
    assert!(conversation.activate("big", &["c.d"]).await.unwrap().ends_with("again: big_b"));
    let names = mounted(&mut conversation).await;
    assert!(names.len() == 2, "{names:?}");
    assert!(names[0] == "big_a", "{names:?}");
    assert!(names[1].starts_with("big_c_d_"), "{names:?}");
}
