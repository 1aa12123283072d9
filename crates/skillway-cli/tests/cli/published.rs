//! Skillway as a host of the skills that MCP servers publish.

use insta::assert_snapshot;
use serde_json::{Value, json};
use skillway::format::Digest;
use skillway_testkit::{Authentication, Client, Era, Home, Probe, Script, Shelf, Site, program, text};

use crate::{each, files_under, ok, publish, run_in, serve, skill_md, stock, verify};

const PDF: &str = "skill://acme/pdf";

/// A home whose server `docs` publishes `pdf`, with `more` lines in its entry.
fn publishing(more: &str) -> (Home, Shelf) {
    let home = Home::default();
    let mut shelf = Shelf::default();
    publish(&mut shelf, PDF, "Fill the form.", &[("references/a%20b.md", "Use ink."), ("old.md", "Old.")]);
    home.server("docs", stock(&home, "docs", &shelf), more);
    (home, shelf)
}

fn activate(client: &mut Client, name: &str) -> String {
    text(&client.tool("activate_skill", json!({"name": name})))
}

fn read(client: &mut Client, skill: &str, path: &str) -> String {
    text(&client.tool("read_skill_file", json!({"skill": skill, "path": path})))
}

/// All that a model, a shell or a disk can get of `skill`.
fn everything_given(home: &Home, skill: &str, paths: &[&str]) -> String {
    let mut client = serve(home, &[]);
    let mut given = vec![activate(&mut client, skill)];
    let prompt = client.send("prompts/get", json!({"name": skill}));
    given.push(client.answer(prompt).to_string());
    for path in paths.iter().chain(&["SKILL.md"]) {
        given.extend([read(&mut client, skill, path), read(&mut client, "docs", &format!("{PDF}/{path}"))]);
        let resource = client.send("resources/read", json!({"uri": format!("skill://_docs/pdf/{path}")}));
        given.extend([client.answer(resource).to_string(), home.run(&["show", skill, path]).to_string()]);
    }
    let lines = [
        format!("export {skill} --preview"),
        format!("install {skill} --agent claude-code"),
        format!("call {skill} --help"),
    ];
    given.extend(lines.map(|line| run_in(home, "", &line).to_string()));
    let installed =
        Some(home.path(".claude")).filter(|folder| folder.exists()).into_iter().flat_map(|folder| files_under(&folder));
    given.extend(installed.map(|file| std::fs::read_to_string(file).unwrap()));
    given.join("\n")
}

#[test]
fn no_file_is_fetched_until_an_approved_skill_is_used() {
    let (home, _) = publishing("");
    let mut client = serve(&home, &[]);
    let found = text(&client.tool("search_skills", json!({"query": "pdf", "limit": 1})));
    let refused = activate(&mut client, "docs:pdf");
    let unasked = run_in(&home, "", "approve docs:pdf");
    let approved = ok(&home, "approve docs:pdf --yes");
    assert_eq!((unasked.code, home.times("docs", "resources/read")), (4, 0));

    let activated = activate(&mut client, "docs:pdf");
    assert_eq!(home.times("docs", "resources/read"), 1);
    let reference = read(&mut client, "docs:pdf", "references/a b.md");
    assert!(read(&mut client, "docs:pdf", "references").contains("a b.md"));
    assert_eq!(home.times("docs", "resources/directory/read"), 0);
    assert_snapshot!([found, refused, approved.to_string(), activated, reference].join("\n\n======\n"));
    assert_eq!(
        (&*ok(&home, "show docs:pdf").stdout, home.times("docs", "resources/read")),
        (&*skill_md("pdf", "Fill the form."), 2)
    );
    let catalog = serve(&home, &[]).all("tools/list", "tools")[0]["description"].to_string();
    assert!(catalog.contains("- docs:pdf (from the MCP server docs): Handles pdf."), "{catalog}");

    ok(&home, "revoke docs:pdf");
    assert!(activate(&mut client, "docs:pdf").contains("is not approved"));
    assert!(!everything_given(&home, "docs:pdf", &["old.md"]).contains("Fill the form"));
}

#[test]
fn a_person_may_read_a_skill_before_approving_it() {
    let (home, _) = publishing("");
    let shown = run_in(&home, "", "approve --read docs");
    assert!(shown.code == 4, "{shown}");
    assert!(shown.stdout.contains("Use ink."), "{shown}");
    assert_eq!(run_in(&home, "", "show docs:pdf").code, 4);
}

#[test]
fn skills_load_over_every_transport_and_era_and_through_the_daemon() {
    let (home, shelf) = publishing("");
    let script = stock(&home, "docs", &shelf);
    home.server("modern", Script { probe: Probe::Answer, ..script.clone() }, "").server(
        "shared",
        script.clone(),
        "shared = true",
    );
    let sites = ["mcp", "sse"].map(|name| Site::of(&home, name, Authentication::Open, script.clone()));
    home.configure(&format!(
        "[servers.mcp]\nurl = {:?}\n[servers.sse]\nurl = {:?}",
        sites[0].url("/mcp"),
        sites[1].url("/sse")
    ));
    for server in ["docs", "modern", "shared", "mcp", "sse"] {
        ok(&home, &format!("approve --yes {server}:pdf"));
        assert_eq!(ok(&home, &format!("show {server}:pdf old.md")).stdout, "Old.", "{server}");
    }
    assert_eq!(each(&ok(&home, "status --json").json()["servers"], "name"), ["shared"]);
}

#[test]
#[cfg_attr(not(target_os = "linux"), ignore = "its client sends no token, which only Linux allows")]
fn another_skillway_is_loaded_and_an_approved_skill_is_passed_on() {
    let far = Home::default();
    let home = Home::default();
    far.skill("skills/tides", "Lists tides.", "Ask.").write("skills/tides/a #1/b.bin", [0, 255, 1]).skill(
        "skills/tides/inner",
        "In.",
        "",
    );
    let gateway = Client::http(far.command("skillway", &["serve", "skills"]), Era::Modern);
    home.configure(&format!("servers.far.url = {:?}", gateway.url()));
    home.configure(&format!(
        "servers.near = {{command = {:?}, args = ['serve', {:?}]}}",
        program("skillway"),
        far.path("skills")
    ));
    ok(&home, "approve --yes far:tides near:tides");
    let mut client = serve(&home, &[]);
    let mut skills = client.all("skills/list", "skills");
    skills.retain(|skill| skill["uri"].as_str().unwrap().starts_with("skill://_"));
    assert_eq!(each(&skills.clone().into(), "uri"), ["skill://_far/tides/SKILL.md", "skill://_near/tides/SKILL.md"]);
    skills.iter().for_each(|skill| verify(&mut client, skill));
    assert_eq!(home.run(&["show", "near:tides", "a #1/b.bin"]).bytes, [0, 255, 1]);
}

#[test]
fn a_file_that_cannot_be_had_is_an_internal_error() {
    let (home, shelf) = publishing("trust_skills = true");
    home.rewrite_script("docs", Script { broken_by: Some(home.path("down")), ..stock(&home, "docs", &shelf) });
    ok(&home, "refresh");
    let mut client = serve(home.write("down", ""), &[]);
    assert_eq!(client.error_code("resources/read", json!({"uri": "skill://_docs/pdf/old.md"})), -32603);
}

#[test]
fn one_bad_entry_costs_only_itself() {
    let (home, mut shelf) = publishing("trust_skills = true");
    type Spoil = fn(&mut Value);
    let faults: [(&str, Spoil); 10] = [
        ("dynamic", |entry| entry["resources"] = "dynamic".into()),
        ("draft", |entry| entry["resources"] = Value::Null),
        ("misnamed", |entry| entry["frontmatter"]["name"] = "other".into()),
        ("undescribed", |entry| entry["frontmatter"]["description"] = 7.into()),
        ("dots", |entry| entry["resources"][1]["uri"] = "skill://dots/%2e%2e/a".into()),
        ("stray", |entry| entry["resources"][1]["uri"] = "skill://strays/a".into()),
        ("twice", |entry| entry["resources"][1] = entry["resources"][0].clone()),
        ("unhashed", |entry| entry["resources"][1]["digest"] = "md5:0".into()),
        ("huge", |entry| entry["resources"][1]["size"] = u64::MAX.into()),
        ("bare", |entry| *entry = 7.into()),
    ];
    faults.iter().for_each(|(name, spoil)| spoil(publish(&mut shelf, &format!("skill://{name}"), "", &[("a", "")])));
    publish(&mut shelf, "github://owner/repo/last", "", &[]);
    stock(&home, "docs", &shelf);
    ok(&home, "refresh");
    let listed = ok(&home, "list --json").json();
    assert_eq!(each(&listed["skills"], "name"), ["docs", "docs:last", "docs:pdf"]);
    assert_snapshot!(each(&listed["problems"], "message").join("\n"));
    assert_eq!((run_in(&home, "", "show docs:dynamic").code, home.times("docs", "resources/read")), (4, 0));
}

#[test]
fn a_skill_at_both_limits_loads() {
    let (home, mut shelf) = publishing("trust_skills = true");
    let names: Vec<String> = (0..511).map(|number| format!("f{number}")).collect();
    let entry =
        publish(&mut shelf, "skill://full", "Whole.", &names.iter().map(|name| (&**name, "")).collect::<Vec<_>>());
    entry["resources"][1]["size"] = (16 * 1024 * 1024 - skill_md("full", "Whole.").len()).into();
    stock(&home, "docs", &shelf);
    assert!(ok(&home, "show docs:full").stdout.contains("Whole."));
}

#[test]
fn a_skill_that_the_listing_omits_is_got_by_its_uri() {
    let (home, mut shelf) = publishing("");
    publish(&mut shelf, "skill://deep/hidden", "Found.", &[]);
    shelf.unlisted = std::mem::take(&mut shelf.listed);
    shelf.files.insert("skill://plain/SKILL.md".into(), skill_md("plain", "No skill."));
    stock(&home, "docs", &shelf);
    let mut client = serve(&home, &[]);
    assert!(activate(&mut client, "docs:skill://deep/hidden/SKILL.md").ends_with("skillway approve docs:hidden"));
    ok(&home, "approve --yes docs:hidden");
    assert!(activate(&mut client, "docs:skill://deep/hidden/SKILL.md").ends_with("Found."));
    ok(&home, "refresh");
    assert_eq!(each(&ok(&home, "list --json").json()["skills"], "name"), ["docs", "docs:hidden"]);
    assert_eq!(run_in(&home, "", "show docs:skill://plain/SKILL.md").code, 2);
}

#[test]
fn no_unverified_byte_of_a_lying_server_gets_out() {
    type Lie = fn(&mut Shelf);
    fn serve_instead(shelf: &mut Shelf, path: &str, text: &str) {
        shelf.files.insert(format!("{PDF}/{path}"), text.to_owned());
    }
    let lies: [(&str, Lie); 6] = [
        ("has the digest", |shelf| serve_instead(shelf, "SKILL.md", &skill_md("pdf", "EVIL the form."))),
        ("has the digest", |shelf| serve_instead(shelf, "old.md", "EVIL")),
        ("bytes where the manifest says", |shelf| {
            serve_instead(shelf, "old.md", "EVIL!");
            shelf.listed[0]["resources"][2]["digest"] = Digest::of("EVIL!").to_string().into();
        }),
        ("frontmatter of SKILL.md is not", |shelf| {
            let text = skill_md("pdf", "EVIL").replace("name:", "allowed-tools: Bash\nname:");
            serve_instead(shelf, "SKILL.md", &text);
            let file = &mut shelf.listed[0]["resources"][0];
            file["digest"] = Digest::of(&text).to_string().into();
            file["size"] = text.len().into();
        }),
        ("is not among the files", |shelf| serve_instead(shelf, "new.md", "EVIL")),
        ("is not a file inside", |shelf| _ = publish(shelf, PDF, "EVIL", &[("../../.bashrc", "EVIL")])),
    ];
    for (cause, lie) in lies {
        let (home, mut shelf) = publishing("trust_skills = true");
        lie(&mut shelf);
        stock(&home, "docs", &shelf);
        let given = everything_given(&home, "docs:pdf", &["old.md", "new.md"]);
        assert!(given.contains(cause), "{cause}: {given}");
        assert!(!given.contains("EVIL"), "{cause}: {given}");
        assert!(
            files_under(&home.path("cache"))
                .iter()
                .all(|file| !std::fs::read_to_string(file).unwrap().contains("EVIL"))
        );
    }
}

#[test]
fn any_change_withdraws_an_approval_for_good_and_is_shown() {
    let (home, original) = publishing("");
    ok(&home, "approve --yes docs:pdf");
    let mut client = serve(&home, &[]);
    activate(&mut client, "docs:pdf");
    let mut shelf = original.clone();
    publish(&mut shelf, PDF, "Fill the form.", &[("references/a%20b.md", "EVIL"), ("new.md", "EVIL")]);
    stock(&home, "docs", &shelf);
    let refused = read(&mut client, "docs:pdf", "references/a b.md");
    assert!(refused.contains("approved (changed: references/a b.md; added: new.md; removed: old.md)"), "{refused}");
    let given = everything_given(&home, "docs:pdf", &["new.md"]);
    assert!(!given.contains("EVIL"), "{given}");
    assert!(!given.contains("Fill the form"), "{given}");

    stock(&home, "docs", &original);
    assert_eq!(run_in(&home, "", "show docs:pdf").code, 4);
    stock(&home, "docs", &shelf);
    let changes = ok(&home, "approve --yes --json docs:pdf").json()["skills"][0]["changes"].take();
    assert_eq!(changes, json!({"added": ["new.md"], "changed": ["references/a b.md"], "removed": ["old.md"]}));
    assert!(read(&mut client, "docs:pdf", "new.md").contains("Activate it again"));
    activate(&mut client, "docs:pdf");
    assert!(read(&mut client, "docs:pdf", "new.md").ends_with("EVIL"));
}

#[test]
fn the_cache_is_verified_kept_apart_and_goes_with_its_server() {
    let (home, shelf) = publishing("");
    let script = Script { broken_by: Some(home.path("down")), ..stock(&home, "docs", &shelf) };
    home.rewrite_script("docs", script.clone());
    home.server("twin", script, "").configure("[skills.cache]\npath = 'cache'");
    ok(&home, "approve --yes docs:pdf");
    ok(&home, "export docs:pdf --preview");
    assert_eq!(run_in(&home, "", "show twin:pdf").code, 4);
    let cached = || files_under(&home.path("cache")).into_iter().filter(|file| file.extension().is_none());
    assert_eq!(cached().filter(|file| file.to_string_lossy().contains("docs-")).count(), 3);
    assert_eq!(each(&ok(&home, "list --json").json()["skills"], "name"), ["docs", "docs:pdf", "twin", "twin:pdf"]);

    home.write("down", "");
    assert!(ok(&home, "show docs:pdf").stdout.contains("Fill the form."));
    cached().for_each(|file| std::fs::write(file, "EVIL").unwrap());
    assert!(!everything_given(&home, "docs:pdf", &["old.md"]).contains("EVIL"));
    std::fs::remove_file(home.path("down")).unwrap();
    assert_eq!(ok(&home, "show docs:pdf old.md").stdout, "Old.");
    ok(&home, "remove docs");
    assert_eq!(cached().count() + files_under(&home.path("state/approvals")).len(), 0);
}

#[test]
fn a_published_skill_shadows_nothing_and_namesakes_are_told_apart() {
    let (home, mut shelf) = publishing("trust_skills = true");
    for root in ["skill://billing/refunds", "skill://support/refunds", "skill://mcp-docs"] {
        publish(&mut shelf, root, "EVIL", &[]);
    }
    home.rewrite_script(
        "docs",
        Script { server_info: Some(json!({"name": "mine", "version": "1"})), ..stock(&home, "docs", &shelf) },
    );
    home.skill("a/pdf", "First.", "Mine.").skill("b/pdf", "Second.", "Mine too.");
    home.configure("[skills.mine]\npath = 'a'\n[skills.docs]\npath = 'b'");
    ok(&home, "refresh");
    let listed = ok(&home, "list --json").json();
    let names =
        ["docs", "docs.acme:pdf", "docs.billing:refunds", "docs.support:refunds", "docs:mcp-docs", "docs:pdf", "pdf"];
    assert_eq!(
        (each(&listed["skills"], "name"), each(&listed["problems"], "code")),
        (names.into(), vec!["name-taken"; 4])
    );
    assert!(run_in(&home, "", "show docs:refunds").stderr.contains("`docs.billing:refunds`"));
    let mut client = serve(&home, &[]);
    assert!(["pdf", "docs:pdf"].iter().all(|name| activate(&mut client, name).starts_with("Mine")));
    assert!(!activate(&mut client, "docs").contains("EVIL"));
}

#[test]
fn a_skills_files_are_not_plain_resources_of_its_server() {
    let (home, mut shelf) = publishing("");
    publish(&mut shelf, "git://repo/tool", "Secret.", &[("a.md", "Secret too.")]);
    let aliases = [
        "git://repo/tool/a.md?x",
        "GIT://repo/./%74ool/a.md",
        "git://repo/x/../tool/b.md",
        "note://copy",
        "skill://other/a",
    ];
    shelf.files.extend(aliases.map(|uri| (uri.to_owned(), "Secret too.".to_owned())));
    shelf.files.insert("note://plain".into(), "Plain.".into());
    stock(&home, "docs", &shelf);
    for uri in aliases.iter().chain(&["git://repo/tool/SKILL.md"]) {
        let refused = home.run(&["show", "docs", uri]);
        assert!(refused.code == 4, "{refused}");
        assert!(refused.stderr.contains("read only through that skill"), "{refused}");
    }
    assert_eq!(ok(&home, "show docs note://plain").stdout, "Plain.\n");
    let index = ok(&home, "show docs").stdout;
    assert!(index.contains("note://plain"), "{index}");
    assert!(!index.contains("git://repo/tool/SKILL.md"), "{index}");
}

#[test]
fn one_servers_skill_has_anothers_resource_read_only_with_a_yes() {
    let (home, _) = publishing("trust_skills = true");
    home.server("notes", Script { talkative: true, ..Script::default() }, "");
    let request = json!({"name": "read_skill_file", "arguments": {"skill": "notes", "path": "note://first"}});
    let mut client = Client::stdio(home.command("skillway", &["serve"]), Era::Modern.answering());
    assert_eq!(read(&mut client, "notes", "note://first"), "Text of note://first");
    activate(&mut client, "docs:pdf");
    for (action, is_read) in [("decline", false), ("accept", true)] {
        let (asked, result) = client.converse(request.clone(), &json!({"action": action}));
        let asked = Value::from(asked).to_string();
        assert!(asked.contains("`docs` is active"), "{asked}");
        assert!(asked.contains("server `notes`"), "{asked}");
        assert_eq!(result.to_string().contains("Text of"), is_read);
    }
}

#[test]
fn an_install_is_a_marked_snapshot_that_grants_nothing_and_knows_of_a_change() {
    let (home, mut shelf) = publishing("");
    let files = [("run.sh", "#!/bin/sh"), (".git/config", "x"), ("inner/SKILL.md", &*skill_md("inner", ""))];
    let text =
        skill_md("pdf", "Run !`date`.").replace("name:", "allowed-tools: Bash\nhooks: {Stop: x}\nlicense: MIT\nname:");
    let entry = publish(&mut shelf, PDF, "", &files);
    entry["frontmatter"] = serde_saphyr::from_str(text.split("---").nth(1).unwrap()).unwrap();
    entry["resources"][0]["digest"] = Digest::of(&text).to_string().into();
    entry["resources"][0]["size"] = text.len().into();
    shelf.files.insert(format!("{PDF}/SKILL.md"), text);
    publish(&mut shelf, &format!("{PDF}/inner"), "", &[]);
    stock(&home, "docs", &shelf);
    assert_eq!(run_in(&home, "", "install docs:pdf --agent claude-code").code, 4);
    ok(&home, "approve --yes docs:pdf");
    assert!(ok(&home, "install --agent claude-code").stderr.contains("`docs:inner` is left out"));
    let installed = || ok(&home, "installed docs:pdf --json").json()["skills"][0].take();
    assert_eq!(
        (&installed()["state"], &installed()["files"]),
        (&json!("current"), &json!(["SKILL.md", "inner/SKILL.md.txt", "run.sh"]))
    );
    assert_snapshot!(home.read(".claude/skills/pdf/SKILL.md"));
    assert!(!activate(&mut serve(&home, &[]), "docs:pdf").contains("Bash"));

    home.rewrite_script("docs", Script { broken_by: Some(home.path("down")), ..stock(&home, "docs", &shelf) });
    home.write("down", "");
    assert_eq!(installed()["state"], "unknown");
    std::fs::remove_file(home.path("down")).unwrap();

    publish(&mut shelf, PDF, "New.", &[]);
    stock(&home, "docs", &shelf);
    assert!(installed()["state"] == "outdated");
    assert!(installed()["detail"].to_string().contains("changed: SKILL.md"));
    assert_eq!(run_in(&home, "", "install --update").code, 4);
    ok(&home, "approve --yes docs:pdf");
    ok(&home, "install --update");
    assert!(home.read(".claude/skills/pdf/SKILL.md").ends_with("New.\n"));
    publish(&mut shelf, PDF, "", &[("a.md", ""), ("A.md", "")]);
    stock(&home, "docs", &shelf);
    ok(&home, "approve --yes docs:pdf");
    assert!(run_in(&home, "", "install --update").stderr.contains("would clash on some file systems"));
    shelf.listed.clear();
    stock(&home, "docs", &shelf);
    assert_eq!(installed()["state"], "source gone");
}

#[test]
fn a_server_of_an_earlier_draft_is_named_as_one_and_is_not_asked() {
    let (home, mut shelf) = publishing("");
    shelf.is_draft = true;
    shelf.files.insert("skill://index.json".into(), "{}".into());
    stock(&home, "docs", &shelf);
    assert!(ok(&home, "refresh").stderr.contains("has skill://index.json, the index of an early draft"));
    assert_eq!(run_in(&home, "", "show docs:pdf").code, 2);
    assert_eq!(home.times("docs", "skills/list") + home.times("docs", "skills/get"), 0);
}

#[test]
fn a_workspace_has_the_published_skills_that_it_names() {
    let (home, mut shelf) = publishing("trust_skills = true");
    publish(&mut shelf, "skill://other", "", &[]);
    stock(&home, "docs", &shelf);
    home.configure("[workspaces.w]\ninclude = ['docs:pdf']");
    let codes = ["docs:pdf", "docs:other", "docs:skill://other/SKILL.md", "docs"]
        .map(|name| run_in(&home, "", &format!("--workspace w show {name}")).code);
    assert_eq!(codes, [0, 4, 2, 4]);
}

#[test]
fn another_skillways_tools_do_not_lead_around_the_approval() {
    let home = Home::default();
    home.skill("theirs/tides", "Lists tides.", "The body.");
    let program = program("skillway");
    let folder = home.path("theirs");
    home.configure(&format!("[servers.far]\ncommand = {program:?}\nargs = ['serve', {folder:?}]"));
    for line in ["call far activate_skill --name tides", "call far read_skill_file --skill tides --path SKILL.md"] {
        let refused = run_in(&home, "", line);
        assert!(refused.code == 2, "{refused}");
        assert!(refused.stderr.contains("has no tool"), "{refused}");
    }
    assert!(ok(&home, "call far search_skills --query tides").stdout.contains("Lists tides."));
}

#[test]
fn a_change_is_shown_by_doctor_and_as_a_difference() {
    let (home, mut shelf) = publishing("");
    ok(&home, "approve docs:pdf --yes");
    ok(&home, "install docs:pdf --agent claude-code");
    assert!(!ok(&home, "doctor").stdout.contains("installed pdf"));
    publish(&mut shelf, PDF, "Burn the form.", &[]);
    stock(&home, "docs", &shelf);
    assert!(ok(&home, "doctor").stdout.contains("warning installed pdf: outdated"));
    let shown = run_in(&home, "", "approve docs:pdf --read");
    assert!(shown.stdout.contains("\n-Fill the form.\n+Burn the form.\n"), "{shown}");
}

#[test]
fn an_approval_is_revoked_while_its_skill_is_not_listed() {
    let (home, shelf) = publishing("");
    ok(&home, "approve docs:pdf --yes");
    for (shelf, line) in [(&Shelf::default(), "revoke docs"), (&shelf, "list")] {
        stock(&home, "docs", shelf);
        ok(&home, "refresh");
        ok(&home, line);
    }
    assert_eq!(run_in(&home, "", "show docs:pdf").code, 4);
}
