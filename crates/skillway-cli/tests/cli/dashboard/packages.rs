//! Packages: adding, updating and rolling back.

use skillway_testkit::Home;

use super::{Ui, address};
use crate::packages::Origin;
use crate::{ok, parsed, tool};

#[test]
fn a_package_is_added_as_it_was_shown_updated_after_its_diff_rolled_back_and_removed() {
    let Some(origin) = Origin::new() else { return };
    let home = Home::default();
    let ui = Ui::start(&home, &[]);
    let source = [("source", &*origin.url())];
    let stale = address(&ui.part("/packages/add", &source), "/packages/add");
    origin.add_server(&[tool("find", true)]);
    let fresh = ui.part(&stale, &source);
    assert!(fresh.contains("nothing was added"), "{fresh}");
    assert!(fresh.contains("Add it in a sandbox"), "{fresh}");
    assert_eq!(home.read("config.toml"), "");
    ui.act(&address(&fresh, "/packages/add").replace("sandbox=on", ""), &source);
    ok(&home, "install pdf --agent codex");
    let installed = || home.read(".codex/skills/pdf/SKILL.md");

    assert!(ui.part("/packages/outdated", &[]).contains("Nothing differs"));
    origin.add_server(&[tool("find", true), tool("purge", false)]);
    origin.move_on();
    assert!(ui.part("/packages/outdated", &[]).contains("changed skill: pdf"));
    let [first_tab, second_tab] = [0, 1].map(|_| ui.part("/packages/changes?name=kit", &[]));
    assert!(first_tab.contains("<del>- First.</del><ins>+ Second.</ins>"), "{first_tab}");
    ui.act(&address(&first_tab, "/packages/update"), &[]);
    assert!(installed().contains("Second."));
    assert!(ui.get("/review").contains("<code>purge</code> is new"));
    assert!(
        ui.post(&address(&second_tab, "/packages/update"), &[])["error"].to_string().contains("nothing was updated")
    );

    ui.agree(&address(&ui.get("/package?name=kit"), "/package/rollback"), &[]);
    assert!(installed().contains("First."));
    assert!(ui.get("/review").contains("Nothing waits for you"));

    assert!(ui.question("/package/remove?name=kit", &[]).contains("The installed skill"));
    ui.agree("/package/remove?name=kit", &[]);
    assert!(parsed(&home, "config.toml")["packages"]["kit"].is_null());
    assert_eq!(installed(), "");
}
