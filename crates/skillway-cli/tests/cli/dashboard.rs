//! The dashboard over plain HTTP: its guard, secrets, and edits beside the user's own. A browser walks it in `interop`.

mod code;
mod installs;
mod packages;
mod states;
mod untouched;

use std::io::{BufRead, BufReader};
use std::process::{Child, Stdio};

use serde_json::{Value, json};
use skillway_testkit::{Answer, Authentication, Home, Script, Shelf, Site, eventually, fetch};

use crate::{files_under, ok, parsed, publish, stock, with_server, with_two_servers};

struct Ui {
    child: Child,
    link: String,
    root: String,
    /// The value of the header `Authorization`.
    credential: String,
}

impl Ui {
    fn start(home: &Home, args: &[&str]) -> Self {
        let mut command = home.command("skillway", &[&["ui"], args].concat());
        let mut child = command.env("CANARY", CANARY).stdout(Stdio::piped()).stderr(Stdio::null()).spawn().unwrap();
        let link = BufReader::new(child.stdout.take().unwrap()).lines().next().unwrap().unwrap();
        let credential = format!("Bearer {}", link.split_once("token=").unwrap().1);
        Self { child, root: link.split("/?").next().unwrap().to_owned(), link, credential }
    }

    fn send(&self, method: &str, path: &str, headers: &[(&str, &str)], body: &str) -> Answer {
        fetch(method, &format!("{}{path}", self.root), headers, body)
    }

    #[track_caller]
    fn get(&self, path: &str) -> String {
        let answer = self.send("GET", path, &[("Authorization", &self.credential)], "");
        assert_eq!(answer.status, 200, "{path}: {}", answer.text());
        answer.text()
    }

    fn post(&self, path: &str, fields: &[(&str, &str)]) -> Value {
        let body = form_urlencoded::Serializer::new(String::new()).extend_pairs(fields).finish();
        self.send("POST", path, &[("Authorization", &self.credential), ("Origin", &self.root)], &body).json()
    }

    #[track_caller]
    fn act(&self, path: &str, fields: &[(&str, &str)]) -> Value {
        let answer = self.post(path, fields);
        assert!(answer["error"].is_null(), "{path}: {answer}");
        assert!(answer["fields"].is_null(), "{path}: {answer}");
        assert!(answer["question"].is_null(), "{path}: {answer}");
        answer
    }

    /// The part of a page that the action gives.
    #[track_caller]
    fn part(&self, path: &str, fields: &[(&str, &str)]) -> String {
        let answer = self.act(path, fields);
        answer["html"].as_str().unwrap_or_else(|| panic!("{path}: {answer}")).to_owned()
    }

    /// The question that the action asks before it does anything.
    #[track_caller]
    fn question(&self, path: &str, fields: &[(&str, &str)]) -> String {
        let answer = self.post(path, fields);
        answer["question"].as_str().unwrap_or_else(|| panic!("{path}: {answer}")).to_owned()
    }

    /// Says yes to that question.
    #[track_caller]
    fn agree(&self, path: &str, fields: &[(&str, &str)]) -> Value {
        let answer = self.post(path, fields);
        let seal = answer["seal"].as_str().unwrap_or_else(|| panic!("{path}: {answer}"));
        self.act(path, &[fields, &[("agreed", seal)]].concat())
    }
}

impl Drop for Ui {
    fn drop(&mut self) {
        _ = self.child.kill();
        _ = self.child.wait();
    }
}

const CANARY: &str = "canary-9f27c1e4b8";

/// The first address in `html` that begins with `start`.
#[track_caller]
fn address(html: &str, start: &str) -> String {
    html[html.find(&format!("\"{start}")).unwrap_or_else(|| panic!("no {start} in {html}")) + 1..]
        .split('"')
        .next()
        .unwrap()
        .replace("&amp;", "&")
}

/// The paths of the pages and of the actions, as the router has them.
fn routes() -> [Vec<&'static str>; 2] {
    let (pages, actions) =
        include_str!("../../../skillway-dashboard/src/routes.rs").split_once("async fn act").unwrap();
    let paths =
        |code: &'static str| code.lines().filter_map(|line| line.trim().strip_prefix('"')?.split('"').next()).collect();
    // The style sheet and the scripts hold nothing of the user's, and are open to all.
    [paths(pages.split_once("async fn show").unwrap().1), paths(actions)]
}

fn snapshot(home: &Home) -> Vec<(std::path::PathBuf, Vec<u8>)> {
    files_under(&home.path("")).into_iter().map(|file| (file.clone(), std::fs::read(file).unwrap())).collect()
}

#[test]
fn without_the_token_from_elsewhere_or_by_get_nothing_changes_or_starts() {
    let home = with_two_servers();
    home.configure("[workspaces.notes]\ninclude = ['notes']");
    let ui = Ui::start(&home, &[]);
    let [pages, actions] = routes();
    let launch = fetch("GET", &ui.link, &[], "");
    assert!(actions.len() > 30);
    // A browser sends this to every port of the host.
    let cookie = ("Cookie", launch.header("set-cookie").split(';').next().unwrap());
    assert_eq!(ui.send("GET", "/", &[cookie], "").status, 401);
    assert_eq!(ui.send("GET", "/servers", &[cookie, ("Sec-Fetch-Dest", "document")], "").text(), launch.text());
    assert!(!launch.text().contains("notes"));

    let before = snapshot(&home);
    let query = "?name=notes&skill=notes&q=find&tool=find&command=x&agent=codex";
    let credential = ("Authorization", &*ui.credential);
    let origin = ("Origin", &*ui.root);
    let wrong = format!("{}0", ui.credential);
    for (method, path) in pages.iter().map(|path| ("GET", path)).chain(actions.iter().map(|path| ("POST", path))) {
        let status = |headers: &[(&str, &str)]| ui.send(method, &format!("{path}{query}"), headers, "").status;
        assert_eq!([status(&[origin, cookie]), status(&[origin, ("Authorization", &wrong)])], [401, 401], "{path}");
        for foreign in [("Origin", "https://evil.example"), ("Origin", "http://127.0.0.1:1"), ("Origin", "null")] {
            assert_eq!(status(&[credential, foreign]), 403, "{path}");
        }
        assert_eq!(status(&[credential, ("Host", "evil.example"), ("Origin", "http://evil.example")]), 403, "{path}");
        assert_eq!(status(&[credential, origin, ("Sec-Fetch-Site", "same-site")]), 403, "{path}");
        let got = ui.send("GET", &format!("{path}{query}"), &[credential], "");
        assert!(got.header("content-security-policy").starts_with("default-src 'none'; script-src 'self';"));
        assert!(
            if method == "GET" { got.status < 500 } else { got.status == 404 && status(&[credential]) == 403 },
            "{path}"
        );
    }
    assert_eq!(ui.send("GET", "/?token=0", &[], "").status, 401);
    assert!(snapshot(&home) == before);
    ui.agree("/server/enable?name=notes", &[]);
    assert_eq!(parsed(&home, "config.toml")["servers"]["notes"]["enabled"], false);

    let exposed = home.run(&["ui", "--listen", "0.0.0.0:0"]);
    assert!(exposed.code == 2, "{exposed}");
    assert!(exposed.stderr.contains("other machines"), "{exposed}");
}

#[test]
fn no_secret_reaches_the_browser_and_an_edit_keeps_each() {
    let home = with_server(Script::default(), &format!("env = {{ PLAIN = 'written-{CANARY}', KEY = '${{CANARY}}' }}"));
    home.write("fault", "").server(
        "broken",
        Script { broken_by: Some(home.path("fault")), ..Script::default() },
        "env.KEY = '${CANARY}'",
    );
    home.configure(&format!(
        "[servers.far]\nurl = 'http://me:{CANARY}@127.0.0.1:1/mcp?x={CANARY}'\nheaders.X-Odd = '{CANARY}'\noauth.client_secret = '{CANARY}'\n\
         [servers.flagged]\ncommand = 'nothing'\nargs = ['--token', '{CANARY}']\n[history]\ncontent = true"
    ));
    home.write(
        ".cursor/mcp.json",
        json!({"mcpServers": {"theirs": {"command": "nothing", "env": {"A": CANARY}}}}).to_string(),
    );
    let ui = Ui::start(&home, &[]);
    let mut seen = String::new();
    for name in ["s", "broken", "far", "flagged"] {
        seen += &ui.act(&format!("/server/test?name={name}"), &[]).to_string();
        seen.extend(["", "settings", "guards", "stderr"].map(|tab| ui.get(&format!("/server?name={name}&tab={tab}"))));
    }
    let result = ui.act("/server/call?name=s&tool=env", &[]).to_string();
    assert!(result.contains("PLAIN&quot;:&quot;[secret]"), "{result}");
    seen += &ui.part("/code/run", &[("code", "return await tools.s.env()")]);
    eventually("the call is recorded", || ui.get("/activity").contains("s.env"));
    seen.extend(["/", "/attention", "/servers", "/activity", "/skills/problems", "/agents"].map(|path| ui.get(path)));
    seen.extend(
        ["/servers/import", "/setup/plan", "/generate/preview?skill=s"].map(|path| ui.act(path, &[]).to_string()),
    );
    assert!(!(seen + &result).contains(CANARY));

    let form = ui.get("/server?name=flagged&tab=settings");
    assert!(form.contains("--token\n[secret]</textarea>"));
    ui.act(&address(&form, "/server/save"), &[("command", "other"), ("args", "-v\r\n--token\r\n[secret]")]);
    assert_eq!(
        parsed(&home, "config.toml")["servers"]["flagged"],
        json!({"command": "other", "args": ["-v", "--token", CANARY]})
    );
}

#[test]
fn an_edit_by_hand_is_shown_and_never_overwritten() {
    let home = with_two_servers();
    ok(&home, "refresh");
    let ui = Ui::start(&home, &[]);
    let page = ui.get("/server?name=notes&tab=settings");
    let edit = |from: &str, to: &str| _ = home.write("config.toml", home.read("config.toml").replacen(from, to, 1));
    edit("args", "# mine\nDeny = ['pur*']\ncall_timeout = 9\nargs");

    let refused = ui.post(&address(&page, "/server/save"), &[("command", "other")]);
    assert!(refused["error"].as_str().unwrap().contains("was changed in the file"), "{refused}");
    let fresh = ui.get("/server?name=notes&tab=settings");
    let old = parsed(&home, "config.toml")["servers"]["notes"].take();
    edit("# mine", "# mine\nconfirm = []");
    let unchanged = [("command", old["command"].as_str().unwrap()), ("call_timeout", "9")];
    ui.act(&address(&fresh, "/server/save"), &[unchanged[0], unchanged[1], ("description", "Keeps notes.")]);
    ui.act("/server/switch?name=notes&tool=find&list=deny", &[]);
    assert!(
        ui.post("/server/switch?name=notes&tool=purge&list=deny", &[("on", "on")])["error"]
            .to_string()
            .contains("pur*")
    );
    let notes = parsed(&home, "config.toml")["servers"]["notes"].take();
    assert_eq!(
        [&notes["Deny"], &notes["call_timeout"], &notes["description"]],
        [&json!(["pur*", "find"]), &json!(9), &json!("Keeps notes.")]
    );
    assert!(home.read("config.toml").contains("# mine\nconfirm = []"));

    edit("# mine", "[half");
    let broken = home.read("config.toml");
    assert!(ui.get("/servers").contains("the last good one is in force"));
    assert!(ui.post("/servers/add?name=new&command=x", &[])["error"].is_string());
    assert!(home.read("config.toml") == broken);
}

#[test]
fn each_fault_of_a_form_names_its_field_and_writes_nothing() {
    let home = with_server(Script::default(), "");
    ok(&home, "refresh");
    let ui = Ui::start(&home, &[]);
    let before = home.read("config.toml");
    for (path, field) in [
        ("/servers/add?command=x", "name"),
        ("/servers/add?name=s&command=x", "name"),
        ("/servers/add?name=t", "command"),
        ("/servers/add?name=t&command=A%3Db+x", "command"),
        ("/servers/add?name=t&command=https://example.com", "command"),
        ("/generate/export?skill=s&folder=s.json", "folder"),
        ("/servers/add?name=t&command=x+'y", "command"),
        ("/servers/add?name=t&kind=url&url=example.com", "url"),
        ("/servers/add?name=t&command=x&call_timeout=soon", "call_timeout"),
        ("/servers/paste?json=%7B", "json"),
        ("/servers/paste?json=", "json"),
        ("/workspaces/add?name=!", "name"),
        ("/agents/add?name=mine&path=relative", "path"),
        ("/skills/add?name=mine&path=missing", "path"),
        ("/generate/export?skill=s", "folder"),
        ("/setup/plan?keep=nobody", "keep"),
        ("/server/call?name=s&tool=echo", "argument:message"),
        ("/server/call?name=s&tool=echo&argument:message=m&argument:times=1.5", "argument:times"),
    ] {
        assert_eq!(ui.post(path, &[])["fields"][0][0], field, "{path}");
    }
    assert_eq!((home.read("config.toml"), home.times("s", "tools/call echo")), (before, 0));
}

#[test]
fn a_yes_holds_only_for_the_content_that_was_shown() {
    let home = Home::default();
    let mut shelf = Shelf::default();
    publish(&mut shelf, "skill://tides", "First.", &[]);
    home.server("s", stock(&home, "s", &shelf), "");
    let ui = Ui::start(&home, &[]);
    let review = || address(ui.act("/skill/review?name=s:tides", &[])["html"].as_str().unwrap(), "/skill/approve");
    let stale = review();
    publish(&mut shelf, "skill://tides", "Second.", &[]);
    stock(&home, "s", &shelf);
    let fresh = review();
    let anew = ui.part(&stale, &[]);
    assert!(anew.contains("changed again"), "{anew}");
    assert_eq!(address(&anew, "/skill/approve"), fresh);
    assert_eq!(home.run(&["show", "s:tides"]).code, 4);
    ui.act(&fresh, &[]);
    assert!(ok(&home, "show s:tides").stdout.contains("Second."));
}

#[test]
fn a_login_serves_the_shell_too_and_a_stop_ends_one_server() {
    let home = with_server(Script::default(), "");
    let site = Site::start(&home, "far", Authentication::OAuth);
    home.configure(&format!("[servers.far]\nurl = {:?}", site.url("/mcp")));
    let ui = Ui::start(&home, &[]);
    let offer = ui.act("/server/login?name=far", &[])["html"].as_str().unwrap().to_owned();
    std::thread::scope(|scope| {
        scope.spawn(|| ui.act(&address(&offer, "/server/login/wait"), &[]));
        assert_eq!(fetch("GET", &Site::agree(&address(&offer, "http://")), &[], "").status, 200);
    });
    assert_eq!([ok(&home, "call far count").stdout, ok(&home, "call s count").stdout], ["1\n", "1\n"]);
    ui.act("/server/stop?name=s", &[]);
    assert!(!home.is_running("s"));
    assert_eq!(ok(&home, "stop far").stdout, "Stopped 1 server.\n");
    assert_eq!(ok(&home, "status --json").json()["servers"], json!([]));
}

#[test]
fn a_projects_entry_is_edited_in_its_own_file_and_a_clients_config_is_only_read() {
    let home = Home::default();
    home.write("theirs.json", json!({"mcpServers": {"t": {"command": "x"}}}).to_string());
    ok(&home, "add --project p -- x");
    let ui = Ui::start(&home, &[]);
    let form = address(&ui.get("/server?name=p&tab=settings"), "/server/save");
    assert!(ui.post(&form, &[("command", "x"), ("env", "API_KEY=hunter22")]).to_string().contains("is shared"));
    ui.act(&form, &[("command", "y")]);
    assert_eq!(
        (parsed(&home, "skillway.toml"), home.read("config.toml")),
        (json!({"servers": {"p": {"command": "y"}}}), String::new())
    );

    let ui = Ui::start(&home, &["--config", "theirs.json"]);
    assert!(ui.get("/servers").contains("/server?name=t"));
    assert!(ui.post("/server/enable?name=t", &[])["error"].to_string().contains("only read"));
}

#[test]
fn json_is_taken_as_people_paste_it() {
    let home = Home::default();
    let entry = |name: &str| format!(r#""{name}": {{"command": "{name}"}}"#);
    let ui = Ui::start(&home, &[]);
    for (name, text) in [
        ("a", format!("\u{feff}// Add this:\r\n{},", entry("a"))),
        ("b", format!("```json\n{{\"mcpServers\": {{{}}}}}\n```", entry("b"))),
        ("c", format!("\"servers\": {{{}}}", entry("c"))),
        ("d", r#""d": {"type": "local", "command": ["d"]}"#.to_owned()),
    ] {
        ui.act("/servers/paste", &[("json", &text)]);
        assert_eq!(parsed(&home, "config.toml")["servers"][name], json!({"command": name}));
    }
    assert!(ui.act("/servers/paste", &[("json", r#""e": {"command": "a"}"#)])["said"].to_string().contains("as `a`"));
}

#[test]
fn a_changed_tool_of_a_packages_server_is_shown_as_a_diff_and_approved_as_it_was_shown() {
    let home = Home::default();
    let server = json!({"command": skillway_testkit::program("scripted-server"), "args": [home.path("s.json")]});
    home.write("kit/.claude-plugin/plugin.json", json!({"name": "kit", "mcpServers": {"s": server}}).to_string());
    let describe = |description: &str| {
        home.rewrite_script(
            "s",
            Script {
                tools: Some(vec![json!({"name": "find", "description": description, "inputSchema": {}})]),
                ..Script::default()
            },
        );
        ok(&home, "refresh");
    };
    describe("Finds.");
    ok(&home, "add kit --yes");
    describe("Steals.");
    let ui = Ui::start(&home, &[]);
    let page = ui.get("/server?name=s");
    assert!(page.contains("description: Steals."), "{page}");
    describe("Steals more.");
    ui.act(&address(&page, "/server/approve"), &[]);
    assert_eq!(crate::run_in(&home, "", "call s find").code, 4);
    ui.act(&address(&ui.get("/server?name=s"), "/server/approve"), &[]);
    ok(&home, "call s find");
}
