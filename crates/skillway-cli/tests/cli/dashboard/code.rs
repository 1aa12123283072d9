//! Calls and code that a page runs.

use serde_json::json;
use skillway_testkit::{Script, eventually};

use super::Ui;
use crate::{ok, with_server};

#[test]
fn code_shows_its_calls_is_grouped_in_the_history_and_is_saved_as_a_workflow() {
    let home = with_server(Script::default(), "");
    let ui = Ui::start(&home, &[]);
    let code = ("code", "return await tools.s.count() + await tools.s.count()");
    let ran = ui.part("/code/run", &[code]);
    assert!(ran.contains("\n3</pre>"), "{ran}");
    assert!(ran.contains("2 calls"), "{ran}");
    eventually("the run is recorded", || ui.get("/activity").contains("with 2 calls here"));

    let form =
        [code, ("skill", "sums"), ("name", "twice"), ("description", "Counts */ \"twice\": yes"), ("called", "s")];
    ui.act("/code/save", &form);
    assert_eq!(ok(&home, "call sums twice").stdout, "7\n");
    let saved =
        skillway::format::Workflow::parse("twice", home.read("skills/sums/workflows/twice.js").as_bytes()).unwrap();
    assert_eq!(saved.description, form[3].1);
    assert!(ui.question("/code/save", &form).starts_with("Replace"));
    for (field, value) in [("skill", "s"), ("skill", "../x"), ("name", "../x"), ("description", ""), ("servers", "t")] {
        assert_eq!(ui.post("/code/save", &[&[(field, value)], &form[..]].concat())["fields"][0][0], field);
    }
}

#[test]
fn a_call_and_a_run_of_code_are_cancelled_at_the_server() {
    let home = with_server(Script::default(), "");
    ok(&home, "refresh");
    let ui = Ui::start(&home, &[]);
    for (turn, path) in
        (1..).zip(["/server/call?name=s&tool=hang&page=p", "/code/run?code=await+tools.s.hang()&page=p"])
    {
        std::thread::scope(|scope| {
            let call = scope.spawn(|| ui.part(path, &[]));
            eventually("it arrives", || home.times("s", "tools/call hang") == turn);
            ui.act("/call/cancel?page=p", &[]);
            assert!(call.join().unwrap().contains("Cancelled"));
        });
        eventually("the server is told", || home.times("s", "notifications/cancelled") == turn);
    }
}

#[test]
fn the_arguments_survive_a_change_between_the_form_and_json_or_that_is_refused() {
    let home = with_server(Script::default(), "");
    ok(&home, "refresh");
    let ui = Ui::start(&home, &[]);
    let other = "/server/tool/form?name=s&tool=echo";
    assert!(ui.part(other, &[("argument:times", "2")]).contains("&quot;times&quot;: 2"));
    assert!(ui.part(other, &[("json", &json!({"message": "ahoy"}).to_string())]).contains("\nahoy</textarea>"));
    assert!(ui.post(other, &[("json", r#"{"more": 1}"#)])["fields"][0][1].to_string().contains("cannot hold `more`"));
}
