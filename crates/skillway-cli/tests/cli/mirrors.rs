//! Skills from git repositories and HTTP sites.

use std::io::Write;
use std::process::Command;

use serde_json::{Value, json};
use skillway::format::Digest;
use skillway_testkit::{Home, Page, Pages, eventually, text};

use crate::{announce, each, files_under, ok, run_in, serve, skill_md};

const INDEX: &str = "/.well-known/agent-skills/index.json";

fn names(home: &Home) -> Vec<String> {
    each(&ok(home, "list --json").json()["skills"], "name").into_iter().map(str::to_owned).collect()
}

/// Asserts that `pdf` is served with `body` while its origin is gone, and that this is said.
fn works_from_the_cache(home: &Home, body: &str) {
    assert!(ok(home, "show pdf").stdout.contains(body));
    let refreshed = run_in(home, "", "refresh");
    assert!(refreshed.code == 3, "{refreshed}");
    assert!(refreshed.stderr.contains("the source `far` is served from the cache"), "{refreshed}");
}

/// Each entry is a path and its content, or a path and `-> TARGET`.
fn tar_gz(entries: &[(&str, &str)]) -> Vec<u8> {
    let mut archive = tar::Builder::new(flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast()));
    for (path, content) in entries {
        let mut header = tar::Header::new_old();
        let link = content.strip_prefix("-> ");
        header.as_old_mut().name[..path.len()].copy_from_slice(path.as_bytes());
        link.iter().for_each(|target| header.as_old_mut().linkname[..target.len()].copy_from_slice(target.as_bytes()));
        let content = if link.is_some() { "" } else { content };
        header.set_entry_type(if link.is_some() { tar::EntryType::Symlink } else { tar::EntryType::Regular });
        header.set_size(content.len() as u64);
        header.set_cksum();
        archive.append(&header, content.as_bytes()).unwrap();
    }
    archive.into_inner().unwrap().finish().unwrap()
}

pub fn zip(entries: &[(&str, &str)]) -> Vec<u8> {
    let mut archive = zip::ZipWriter::new(std::io::Cursor::new(Vec::new()));
    let options = zip::write::SimpleFileOptions::default();
    for (path, content) in entries {
        match content.strip_prefix("-> ") {
            Some(target) => archive.add_symlink(*path, target, options).unwrap(),
            None => {
                archive.start_file(*path, options).map(|()| archive.write_all(content.as_bytes()).unwrap()).unwrap()
            }
        }
    }
    archive.finish().unwrap().into_inner()
}

/// Serves `bytes` as the skill `name`, and gives its entry of version 0.2.
fn artifact(site: &Pages, name: &str, kind: &str, bytes: Vec<u8>) -> Value {
    let entry = json!({"name": name, "type": kind, "description": "x", "url": format!("../{name}"), "digest": Digest::of(&bytes).to_string()});
    site.put(&format!("/.well-known/{name}"), bytes);
    entry
}

fn index(site: &Pages, skills: &[Value]) {
    site.put(
        INDEX,
        json!({"$schema": "https://schemas.agentskills.io/discovery/0.2.0/schema.json", "skills": skills}).to_string(),
    );
}

fn home_of(site: &Pages, path: &str, more: &str) -> Home {
    let home = Home::default();
    home.configure(&format!("[skills.far]\nurl = {:?}\nfollow = true\n{more}", site.url(path)));
    home
}

#[test]
fn a_repository_is_followed_pinned_and_served_when_it_is_gone() {
    let home = Home::default();
    let git = |line: &str| {
        let mut git = Command::new("git");
        git.args(["-c", "user.name=t", "-c", "user.email=t@example.com"])
            .args(line.split(' '))
            .current_dir(home.path("repo"));
        git.env_clear().envs(home.variables()).output().map(|output| String::from_utf8(output.stdout).unwrap())
    };
    home.skill("repo/skills/pdf", "Fills.", "First.").skill("repo/elsewhere/other", "Other.", "");
    home.write("repo/skills/.gitattributes", "pdf export-ignore").write("outside/SKILL.md", skill_md("outside", ""));
    #[cfg(unix)]
    home.link("repo/skills/outside", &home.path("outside").to_string_lossy());
    if git("init -b main").is_err() {
        return announce("SKIPPED: a source from a repository needs git");
    }
    let commit = || ["add .", "commit -m x", "rev-parse HEAD"].map(|line| git(line).unwrap())[2].trim().to_owned();
    let first = commit();
    git("tag v1").unwrap();
    ok(&home, "add far repo --subdir skills");
    home.configure("follow = true");
    let listed = ok(&home, "list --json").json();
    assert_eq!((each(&listed["skills"], "name"), each(&listed["skills"], "origin")), (vec!["pdf"], vec!["git"]));

    let mut client = serve(&home, &[]);
    client.all("tools/list", "tools");
    home.skill("repo/skills/pdf", "Fills.", "Second.").skill("repo/skills/more", "More.", "");
    commit();
    ok(&home, "refresh far");
    eventually("serve has the new skill", || client.all("prompts/list", "prompts").len() == 2);
    assert!(text(&client.tool("activate_skill", json!({"name": "pdf"}))).starts_with("Second."));
    for (rev, expected) in [
        ("v1", "First."),
        (&first, "First."),
        (&first[..8], "First."),
        ("main", "Second."),
        ("none", "no branch or tag"),
    ] {
        home.write("pinned.toml", format!("skills.far = {{git = 'repo', subdir = 'skills/pdf', rev = '{rev}'}}"));
        let said = run_in(&home, "", "--config pinned.toml show pdf").to_string();
        assert!(said.contains(expected), "{rev}: {said}");
    }
    std::fs::rename(home.path("repo"), home.path("moved")).unwrap();
    let more = ok(&home, "show more --json").json()["path"].as_str().unwrap().replace("~/", "");
    home.write(format!("{more}/SKILL.md"), "EVIL");
    assert!(run_in(&home, "", "show more").stderr.contains("was damaged"));
    assert!(ok(&home, "show pdf").stdout.contains("Second."));
    works_from_the_cache(&home, "Second.");
}

#[test]
fn a_well_known_index_is_followed_verified_and_served_when_it_is_gone() {
    let site = Pages::start();
    let packed = |name: &str, body: &str| {
        [("SKILL.md".to_owned(), skill_md(name, body)), ("docs/a.md".to_owned(), "A.".to_owned())]
    };
    let pdf = |body| {
        artifact(
            &site,
            "pdf",
            "archive",
            tar_gz(&packed("pdf", body).each_ref().map(|(path, text)| (&**path, &**text))),
        )
    };
    let zipped = artifact(
        &site,
        "zipped",
        "archive",
        zip(&packed("zipped", "").each_ref().map(|(path, text)| (&**path, &**text))),
    );
    index(&site, &[pdf("First."), zipped.clone(), artifact(&site, "alone", "skill-md", skill_md("alone", "").into())]);
    let home = home_of(&site, "/some/page", "");
    assert_eq!(names(&home), ["alone", "pdf", "zipped"]);
    assert_eq!(ok(&home, "show zipped docs/a.md").stdout, "A.");

    index(&site, &[pdf("Second."), zipped.clone()]);
    site.requests();
    ok(&home, "refresh");
    assert!(site.requests().iter().all(|request| !request.contains("zipped")));
    assert_eq!(names(&home), ["pdf", "zipped"]);

    let lie = pdf("Promised.");
    pdf("EVIL");
    index(&site, &[lie, zipped]);
    let refused = run_in(&home, "", "refresh");
    assert!(refused.code == 4, "{refused}");
    assert!(refused.stderr.contains("where the index says"), "{refused}");
    site.go_down();
    works_from_the_cache(&home, "Second.");
    files_under(&home.path("cache"))
        .iter()
        .filter(|file| file.ends_with("zipped/docs/a.md"))
        .for_each(|file| std::fs::write(file, "EVIL").unwrap());
    assert_eq!(names(&home), ["pdf"]);
    ok(&home, "remove far");
    assert_eq!(files_under(&home.path("cache")).len(), 0);
}

#[test]
fn a_hostile_archive_is_refused_and_costs_only_itself() {
    let site = Pages::start();
    let text = skill_md("x", "");
    let bomb = "0".repeat(51 * 1024 * 1024);
    let many: Vec<String> = (0..1000).map(|number| number.to_string()).collect();
    let hostile = [
        (vec![("../../escape", "")], "holds `..`"),
        (vec![("/tmp/escape", "")], "must be relative"),
        (vec![("link", "-> ../../config.toml")], "leads outside"),
        (vec![("link", "-> /etc"), ("link/escape", "")], "leads outside"),
        (vec![("a", ""), ("A/b", "")], "would clash"),
        (many.iter().map(|name| (&**name, "")).collect(), "limit of 1000 files"),
        (vec![("bomb", &*bomb)], "limit of 52428800 bytes"),
    ];
    let mut entries = vec![artifact(&site, "pdf", "skill-md", skill_md("pdf", "").into())];
    let mut causes = Vec::new();
    for (files, cause) in hostile {
        for pack in [tar_gz, zip] {
            entries.push(artifact(
                &site,
                &format!("bad-{}", entries.len()),
                "archive",
                pack(&[&[("SKILL.md", &*text)], &files[..]].concat()),
            ));
            causes.push(cause);
        }
    }
    entries.extend([
        artifact(&site, "wrapped", "archive", zip(&[("x/SKILL.md", &text)])),
        artifact(&site, "novel", "bundle", Vec::new()),
    ]);
    index(&site, &entries);
    let home = home_of(&site, INDEX, "");
    let listed = ok(&home, "list --json").json();
    let messages = each(&listed["problems"], "message");
    let causes = [causes, vec!["no SKILL.md at its top", "is not known"]].concat();
    assert_eq!((each(&listed["skills"], "name"), messages.len()), (vec!["pdf"], causes.len()), "{messages:#?}");
    messages.iter().zip(causes).for_each(|(message, cause)| assert!(message.contains(cause), "{message}"));
    assert_eq!(files_under(&home.path("")).len(), ["config.toml", "lock", "state", "SKILL.md"].len());

    site.put(INDEX, r#"{"$schema": "later", "skills": []}"#);
    assert!(run_in(&home, "", "refresh").stderr.contains("unknown `$schema`"));
}

#[test]
fn a_site_of_plain_files_is_followed_and_served_when_it_is_gone() {
    let listed = json!({"skills": [{"name": "pdf", "files": ["SKILL.md", "references/a.md"]}]});
    let layouts = [
        ("/.well-known/skills", Some(listed), None, ""),
        ("/base", Some(json!({"skills": ["pdf"]})), Some(json!({"files": ["SKILL.md", "references/a.md"]})), ""),
        ("/base", None, Some(json!({"references": ["a.md"]})), "skills = ['pdf']"),
        ("/base", None, None, "skills = ['pdf']"),
    ];
    for (folder, index, own, more) in layouts {
        let site = Pages::start();
        for (path, content) in [("index.json", index), ("pdf/index.json", own)] {
            content
                .iter()
                .for_each(|content| _ = site.put(&format!("{folder}/{path}"), format!("\u{feff}{content}\r\n")));
        }
        let text = |body| skill_md("pdf", &format!("{body} See `references/a.md` and scripts/none.py."));
        site.put(&format!("{folder}/pdf/SKILL.md"), text("First.")).put(&format!("{folder}/pdf/references/a.md"), "A.");
        let home = home_of(&site, "/base", more);
        assert_eq!(ok(&home, "show pdf references/a.md").stdout, "A.");
        assert_eq!(ok(&home, "list").stderr.contains("the whole site's is used"), folder != "/base");
        site.put(&format!("{folder}/pdf/SKILL.md"), text("Second.")).requests();
        ok(&home, "refresh");
        assert!(site.requests().iter().any(|request| request.starts_with("304") && request.contains("a.md")));
        site.go_down();
        assert!(ok(&home, "show pdf").stdout.contains("Second."));
        assert!(ok(&home, "show pdf references/a.md").stdout == "A.");
        let refreshed = run_in(&home, "", "refresh");
        assert!(refreshed.code == 3, "{refreshed}");
        assert!(refreshed.stderr.contains("served from the cache"), "{refreshed}");
    }
}

#[test]
fn credentials_stay_with_their_origin_and_failures_are_tried_again_within_limits() {
    let site = Pages::start();
    let other = Pages::start();
    let page = |status, headers: &str| Page { status, headers: format!("{headers}\r\n"), body: Vec::new() };
    site.put("/index.json", r#"{"skills": ["pdf", "busy", "long", "dots", "../up"]}"#);
    let moved = page(302, &format!("Location: {}", other.url("/moved")));
    site.script(
        "/pdf/SKILL.md",
        vec![page(503, "Retry-After: 0"), page(429, "Retry-After: Thu, 01 Jan 2026 00:00:00 GMT"), moved],
    );
    site.script("/busy/SKILL.md", vec![page(503, "Retry-After: 3600")]).put("/long/SKILL.md", "x".repeat(201));
    site.put("/dots/index.json", r#"{"files": ["../pdf/SKILL.md"]}"#);
    other.put("/moved", skill_md("pdf", ""));
    let home = home_of(
        &site,
        "/index.json",
        "headers.X-Key = 'canary-head'\nparams.sig = 'canary-query'\nmax_response_bytes = 200",
    );
    let listed = ok(&home, "list --json");
    assert_eq!(each(&listed.json()["skills"], "name"), ["pdf"]);
    let causes = ["not a valid name for a skill", "answers with HTTP 503", "limit of 200 bytes", "holds `..`"];
    assert!(causes.iter().all(|cause| listed.stdout.contains(cause)), "{listed}");
    assert!(!listed.stdout.contains("canary"), "{listed}");
    let requests = site.requests();
    assert!(
        requests.iter().all(|request| request.contains("?sig=canary-query") && request.contains("x-key: canary-head"))
    );
    assert_eq!(requests.iter().filter(|request| request.contains("/busy/SKILL.md")).count(), 1);
    assert!(!other.requests().concat().contains("canary"));
    assert!(
        files_under(&home.path("cache")).iter().all(|file| !std::fs::read_to_string(file).unwrap().contains("canary"))
    );
}

#[test]
fn a_site_is_not_asked_while_it_says_that_its_index_is_fresh() {
    let site = Pages::start();
    let index = Page {
        status: 200,
        headers: "Cache-Control: public, max-age=600\r\n".into(),
        body: br#"{"skills": ["pdf"]}"#.into(),
    };
    site.script("/index.json", vec![index]).put("/pdf/SKILL.md", skill_md("pdf", ""));
    let home = home_of(&site, "/", "");
    assert!(names(&home) == ["pdf"]);
    assert!(!site.requests().is_empty());
    assert!(names(&home) == ["pdf"]);
    assert!(site.requests().is_empty());
}
