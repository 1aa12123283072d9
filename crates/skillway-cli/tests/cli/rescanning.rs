//! What a scan takes over from the cache or from the last scan is never stale.

use std::fs::{self, File};

use serde_json::Value;
use skillway_testkit::{Home, eventually};

use crate::{files_under, serve, verify};

/// Enough skills to be cached, and old enough.
fn settled() -> Home {
    let home = Home::default();
    for number in 0..60 {
        home.skill(&format!("skills/s{number}"), "Helps.", "Body.")
            .write(format!("skills/s{number}/docs/a.md"), "One.");
    }
    home.write("skills/odd/SKILL.md", "---\nname: odd\ndescription: Use when: repaired.\n---\n");
    settle();
    home
}

/// A file that was just written is read whatever its stamp says.
fn settle() {
    let written = std::time::Instant::now();
    eventually("the files have settled", || written.elapsed().as_millis() > 2100);
}

/// The listing and the problems of new processes.
fn restart(home: &Home) -> (Vec<Value>, Value) {
    let mut client = serve(home, &["skills"]);
    let listed = client.all("skills/list", "skills");
    listed.iter().for_each(|skill| verify(&mut client, skill));
    client.close();
    (listed, home.run(&["list", "--json", "skills"]).json()["problems"].take())
}

fn uncached(home: &Home) -> Vec<Value> {
    let copy = home.path("fresh").into_os_string();
    let mut command = home.command("skillway", &["serve", "skills"]);
    command.env("SKILLWAY_HOME", &copy);
    _ = fs::remove_dir_all(copy);
    skillway_testkit::Client::stdio(command, skillway_testkit::Era::Modern).all("skills/list", "skills")
}

/// Changes that leave a size, a time or a folder's content as it was.
fn change_slyly(home: &Home) {
    for (file, from, to) in [("skills/s1/docs/a.md", "One", "Two"), ("skills/s2/SKILL.md", "Helps", "Harms")] {
        let before = fs::metadata(home.path(file)).unwrap().modified().unwrap();
        fs::write(home.path(file), home.read(file).replace(from, to)).unwrap();
        File::options().write(true).open(home.path(file)).unwrap().set_modified(before).unwrap();
    }
    fs::rename(home.path("skills/s3/docs/a.md"), home.path("skills/s3/docs/b.md")).unwrap();
    fs::rename(home.path("skills/s4"), home.path("skills/s5/inner")).unwrap();
    fs::rename(home.path("skills/s6/docs"), home.path("skills/s7/more")).unwrap();
    home.write("skills/s7/more/a.md", "Moved.").write("skills/s8/docs/deep/er/c.md", "New.");
}

#[test]
#[cfg_attr(not(unix), ignore = "only Unix tells of a write whose time was set back")]
fn a_restart_lists_the_same_with_a_sound_a_damaged_or_an_outdated_cache() {
    let home = settled();
    let first = restart(&home);
    let [cache] = &files_under(&home.path("cache/manifests"))[..] else { panic!("there is not one cache") };
    let text = fs::read_to_string(cache).unwrap();
    assert_eq!((text.lines().count(), first.1.as_array().unwrap().len()), (62, 1));
    assert_eq!(restart(&home), first);
    for damaged in [text.replace("Helps", "Hurts"), text[..text.len() / 2].to_owned(), text.replacen(" 1 ", " 2 ", 1)] {
        fs::write(cache, damaged).unwrap();
        assert_eq!(restart(&home), first);
    }
    change_slyly(&home);
    settle();
    let changed = restart(&home).0;
    assert!(changed != first.0);
    assert!(changed == uncached(&home));
}

#[test]
#[cfg_attr(not(unix), ignore = "only Unix tells of a write whose time was set back")]
fn a_running_server_comes_to_list_what_a_new_one_would() {
    let home = settled();
    let mut client = serve(&home, &["skills"]);
    // Once it has seen one edit, its watches are set.
    client.all("skills/list", "skills");
    for change in [(|home| _ = home.write("skills/s0/docs/a.md", "First.")) as fn(&Home), change_slyly] {
        change(&home);
        let expected = uncached(&home);
        eventually("the listing is current", || client.all("skills/list", "skills") == expected);
    }
}
