"""`skillway ui`, walked by a real Chromium."""

import functools
import http.server
import json
import os
import re
import subprocess
import threading
import tomllib
from pathlib import Path

import pytest
from playwright.sync_api import expect

from browser import dashboard
from harness import NODE_PROGRAMS, SKILLWAY
from team import scripted

EVERYTHING = str(NODE_PROGRAMS / "mcp-server-everything")
HOSTILE = (
    "<script>window.ran = 1</script><img src=x onerror='window.ran = 1'>\n\n"
    "[click](javascript:window.ran=1) ![beacon](http://127.0.0.1:9/x.png) <svg onload='window.ran = 1'>"
)


@pytest.fixture
def ui(home):
    with dashboard(home) as opened:
        yield opened


def refresh(home, ui, new_page):
    """Lists the servers from a shell, and waits for the dashboard, which looks at that cache every two seconds."""
    home.run(SKILLWAY, "refresh")
    for _ in range(100):
        ui.open(new_page)
        if "Not found" not in ui.page.locator("main").inner_text():
            return
        ui.page.wait_for_timeout(200)
    pytest.fail(f"the dashboard never had {new_page}")


def config(home):
    return tomllib.loads((home.path / "config.toml").read_text())


def test_from_a_first_server_to_its_installed_script_and_that_call(home, ui):
    ui.follow("Add a server")
    ui.field("name").fill("everything")
    ui.field("command").fill(f"{EVERYTHING} stdio")
    ui.field("env").fill("no equals sign")
    ui.press("Add the server")
    ui.shows("Write each variable as NAME=VALUE", ".field:has([name=env])")
    expect(ui.field("name")).to_have_value("everything")
    ui.field("env").fill("API_KEY=hunter22hunter22")
    ui.press("Add the server")

    ui.follow("get-sum")
    ui.field("argument:a").fill("two")
    ui.field("argument:b").fill("40")
    ui.press("Run")
    ui.shows("Give a number", '.field:has([name="argument:a"])')
    ui.field("argument:a").fill("2")
    ui.press("Run")
    ui.shows("The sum of 2 and 40 is 42.", "#result")
    ui.follow("← everything", "get-tiny-image")
    ui.press("Run")
    expect(ui.page.locator("#result img")).not_to_have_js_property("naturalWidth", 0)
    ui.follow("← everything", "get-env")
    ui.press("Run")
    ui.shows('"API_KEY": "[secret]"', "#result")

    ui.follow("Workspaces")
    ui.field("name").fill("review")
    ui.page.get_by_label("everything").check()
    ui.press("Create the workspace")
    direct = ui.page.locator("#tokens strong").first
    before = direct.inner_text()
    ui.page.get_by_text("tools of everything").click()
    ui.switch("Offer everything.get-env").uncheck()
    expect(direct).not_to_have_text(before)
    assert int(direct.inner_text().replace(",", "")) < int(before.replace(",", ""))
    expect(ui.switch("Offer everything.get-env")).to_be_focused()
    assert config(home)["workspaces"]["review"] == {"include": ["everything"], "deny": ["everything.get-env"]}

    ui.follow("Generate skills")
    ui.shows("name: everything", "#preview")
    written = (home.path / "config.toml").read_bytes()
    ui.field("aggregate").check()
    ui.shows("references/everything.md", "#preview")
    assert (home.path / "config.toml").read_bytes() == written
    ui.field("aggregate").uncheck()
    ui.shows("name: everything", "#preview")
    assert "get-sum" in (preview := ui.page.locator("#preview").text_content()) and "get-env" not in preview
    assert not (home.path / ".claude").exists()
    ui.press("Install")
    ui.shows("Choose at least one agent")
    ui.page.get_by_label("claude-code").check()
    ui.press("Install")
    ui.follow("See the installed skills")
    ui.shows("current", "#installs")
    ui.shows("~/.claude/skills/everything", "#installs")

    ui.follow("Activity")
    script = [home.path / ".claude/skills/everything/scripts/call", "echo", "--message", "ahoy"]
    environment = home.environment | {"SKILLWAY_BIN": SKILLWAY}
    assert subprocess.check_output(script, cwd=home.path, env=environment, text=True) == "Echo: ahoy\n"
    expect(ui.page.get_by_role("row", name=re.compile("everything.echo ok shell"))).to_be_visible()
    ui.field("caller").fill("dash")
    expect(ui.page.locator("#calls")).not_to_contain_text("everything.echo")
    ui.shows("everything.get-sum", "#calls")

    ui.follow("Servers", "everything")
    ui.switch("Offer get-sum").uncheck()
    expect(ui.page.locator("tr.off")).to_contain_text("get-sum")
    ui.open("/skills/installed")
    ui.press("Update")
    ui.shows("current", "#installs")
    assert "get-sum" not in (home.path / ".claude/skills/everything/SKILL.md").read_text()
    ui.press("Remove")
    ui.shows("Nothing is installed")
    assert not (home.path / ".claude/skills/everything").exists()


def test_a_remote_skill_is_approved_shown_as_changed_and_revoked(home, ui, publisher):
    ui.open("/servers/new")
    ui.field("json").fill('"ref": ' + json.dumps({"command": publisher[0], "args": publisher[1:]}))
    ui.press("Add from JSON")
    ui.shows("It lists")
    ui.follow("Skills", "ref:tides")
    ui.press("Review its files")
    ui.press("Approve as it is now")
    ui.shows("You approved it as it is")

    home.write("published/tides/references/table.md", "High water at noon.\n")
    home.run(SKILLWAY, "stop", "ref")
    assert home.run(SKILLWAY, "show", "ref:tides").returncode == 4
    ui.press("Read its files")
    expect(ui.page.locator("del")).to_have_text("- High water at 06:12.")
    expect(ui.page.locator("ins")).to_have_text("+ High water at noon.")
    ui.shows("changed", "#skill-heading .badge")
    ui.follow("Overview", "ref:tides has changed since you approved it")
    ui.press("Review its files")
    ui.press("Approve as it is now")
    ui.shows("You approved it as it is")
    assert home.run(SKILLWAY, "show", "ref:tides", "references/table.md").stdout == "High water at noon.\n"
    ui.press("Revoke")
    ui.shows("No agent can load it until")
    assert home.run(SKILLWAY, "show", "ref:tides").returncode == 4


def test_the_gateway_serves_after_the_dashboard_has_gone_until_it_is_stopped(home, ui):
    home.write("config.toml", f'servers.everything.command = "{EVERYTHING}"')
    ui.open("/")
    ui.field("address").fill("0.0.0.0:7433")
    ui.press("Start the gateway")
    ui.shows("can be reached from other machines", ".field:has([name=address])")
    ui.field("address").fill("127.0.0.1:0")
    ui.press("Start the gateway")
    endpoint = ui.page.locator(".copyable pre").first.inner_text()
    call = [SKILLWAY, "call", "--endpoint", endpoint, "everything", "echo", "--message", "through"]
    assert home.run(*call).stdout == "Echo: through\n"
    ui.shows("everything", "#running")
    ui.press("Stop")
    ui.shows("runs no server", "#running")

    [process] = home.processes(" ui ")
    os.kill(process, 15)
    expect(ui.page.locator("html")).to_have_class("offline")
    assert home.run(*call).stdout == "Echo: through\n"
    assert home.run(SKILLWAY, "stop", "--gateway").stdout == "Stopped the gateway.\n"
    assert home.run(*call).returncode == 3


def test_setup_runs_and_is_undone_each_after_its_plan(home, ui):
    original = json.dumps({"mcpServers": {"everything": {"command": EVERYTHING}}}, indent=2)
    file = home.write(".gemini/settings.json", original)
    ui.follow("Agents")
    ui.shows("Detected", "li:has-text('gemini-cli')")
    ui.press("Show the plan")
    ui.shows("Wrapped", "#plan")
    assert file.read_text() == original
    ui.press("Carry out this plan")
    ui.shows("Setup is done")
    assert json.loads(file.read_text())["mcpServers"]["everything"]["args"][-2:] == ["--", EVERYTHING]
    ui.press("Undo setup…")
    ui.shows("restored", "#plan")
    assert file.read_text() != original
    ui.press("Undo it")
    ui.shows("Setup is undone")
    assert file.read_text() == original

    ui.follow("Overview")
    ui.press("Import from your agents")
    ui.press("Import 1 server")
    ui.shows("get-sum", "#tools")
    assert file.read_text() == original


def test_script_in_a_skill_a_description_a_result_or_stderr_does_not_run(home, ui):
    schema = {"type": "object", "properties": {HOSTILE: {"type": "string", "description": HOSTILE}}}
    tools = [{"name": name, "description": HOSTILE, "inputSchema": schema} for name in ["reply", HOSTILE[:31]]]
    home.write("skills/trap/SKILL.md", f"---\nname: trap\ndescription: {json.dumps(HOSTILE)}\n---\n{HOSTILE}")
    home.write("skills/trap/page.html", HOSTILE)
    entries = scripted(home, "s", {"tools": tools, "instructions": HOSTILE})
    entries += scripted(home, "loud", {"brokenBy": str(home.write("complaint", HOSTILE))})
    home.write("config.toml", f"skills.mine.path = 'skills'\nhistory.content = true\n{entries}")
    refresh(home, ui, "/server/tool?name=s&tool=reply")
    # With the policy out of the way, the escaping alone has to hold.
    page = ui.page.context.browser.new_page(bypass_csp=True, storage_state=ui.page.context.storage_state())

    def stays_text():
        expect(page.locator("main")).to_contain_text("<script>window.ran = 1</script>")
        assert page.locator("main script, main img[src=x], main img[src^=http], main [href^=javascript]").count() == 0
        assert page.evaluate("window.ran") is None

    page.goto(f"{ui.root}/server/tool?name=s&tool=reply&raw=on")
    drawing = "PHN2ZyB4bWxucz0iaHR0cDovL3d3dy53My5vcmcvMjAwMC9zdmciIG9ubG9hZD0idG9wLnJhbj0xIi8+"
    content = [{"type": "text", "text": HOSTILE}, {"type": "image", "mimeType": "image/svg+xml", "data": drawing}]
    page.locator("[name=json]").fill(json.dumps({"result": {"content": content}}))
    page.get_by_role("button", name="Run").click()
    expect(page.locator("#result img")).to_have_js_property("complete", True)
    stays_text()
    for path in [
        *["/skills", "/skill?name=trap", "/skill?name=trap&file=page.html", "/skill?name=s", "/generate?skill=s"],
        *["/server?name=s", "/server/tool?name=s&tool=reply", "/server?name=loud&tab=stderr", "/activity"],
    ]:
        page.goto(ui.root + path)
        stays_text()


def test_a_page_on_another_port_changes_nothing(home, ui):
    """To a browser that is the same site, so it sends the cookies along, to that server too."""
    form = f'<form method=post action="{ui.root}/servers/add?name=evil&command=touch"><button>Go</button></form>'
    home.write("site/index.html", form)
    handler = functools.partial(http.server.SimpleHTTPRequestHandler, directory=home.path / "site")
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), handler) as site:
        threading.Thread(target=site.serve_forever, daemon=True).start()
        token = ui.page.evaluate("localStorage.token")
        visit = ui.page.goto(f"http://127.0.0.1:{site.server_port}/")
        assert token not in str(visit.request.all_headers())
        assert ui.page.evaluate("localStorage.length") == 0
        with ui.page.expect_response(f"{ui.root}/**") as answer:
            ui.press("Go")
        site.shutdown()
    assert answer.value.status == 403 and "skillway-" in answer.value.request.all_headers()["cookie"]
    assert not (home.path / "config.toml").exists()


def test_a_call_asks_its_questions_and_can_be_worked_by_keyboard(home, ui):
    home.write("config.toml", scripted(home, "s", {"talkative": True}) + "confirm = ['ask']")
    refresh(home, ui, "/server/tool?name=s&tool=ask")
    ui.open("/server/tool?name=s&tool=ask")
    keys = ui.page.keyboard
    for key in ["Tab", "Enter", "Tab", "Tab", "Enter"]:
        keys.press(key)
    ui.shows("Allow s.ask?", "#result")
    while ui.page.evaluate("document.activeElement.textContent") != "Go ahead":
        keys.press("Tab")
    keys.press("Enter")
    ui.field("argument:colour").fill("teal")
    ui.press("Go ahead")
    ui.shows('"content":{"colour":"teal"}', "#result")


def test_back_shows_the_file_and_a_double_click_calls_once(home, ui):
    entry = scripted(home, "s", {"journal": str(home.path / "journal")})
    home.write("config.toml", entry)
    home.run(SKILLWAY, "call", "s", "count")
    ui.open("/server?name=s")
    ui.follow("Overview")
    home.write("config.toml", entry + "deny = ['echo']")
    ui.page.go_back()
    expect(ui.switch("Offer echo")).not_to_be_checked()

    ui.follow("count")
    for clicks in [1, 2]:
        run = ui.page.get_by_role("button", name="Run", exact=True)
        run.dispatch_event("click", {"detail": clicks})
        ui.settle()
    assert (home.path / "journal").read_text().count("tools/call count") == 2


def tour(ui, folder, paths):
    """Saves each page in both schemes and narrow. None may be wider than its window."""
    for path in paths:
        ui.open(path)
        name = re.sub(r"\W+", "-", path).strip("-") or "overview"
        for scheme, width in [("light", 1280), ("dark", 1280), ("light", 380)]:
            ui.page.emulate_media(color_scheme=scheme)
            ui.page.set_viewport_size({"width": width, "height": 800})
            assert ui.page.evaluate("document.documentElement.scrollWidth") <= width, path
            ui.page.screenshot(path=folder / f"{name}-{scheme}-{width}.png", animations="disabled")
        expect(ui.page.locator(".side [aria-current]")).to_have_count(1)


SECTIONS = ["/", "/servers", "/servers/new", "/workspaces", "/activity", "/agents"]
SECTIONS += [
    "/packages",
    "/code",
    "/review",
    "/access",
    "/skills/folders",
    "/skills",
    "/skills/remote",
    "/skills/installed",
    "/skills/problems",
]


def test_every_page_fits_its_window_when_empty(home, ui):
    tour(ui, home.path / "screenshots", SECTIONS)


def test_every_page_fits_its_window_with_real_catalogs(home, ui, publisher):
    if not (catalogs := os.environ.get("SKILLWAY_CATALOGS")):
        pytest.skip("needs SKILLWAY_CATALOGS and SKILLWAY_REAL_SKILLS; see docs/tests.md")
    entries = [scripted(home, file.stem, json.loads(file.read_text())) for file in Path(catalogs).glob("*.json")]
    entries += [f"[servers.ref]\ncommand = '{publisher[0]}'\nargs = {publisher[1:]}\n[servers.typo]\ncomand = 'x'\n"]
    entries += [f"[skills.real]\npath = '{os.environ['SKILLWAY_REAL_SKILLS']}'\n"]
    entries += ["[workspaces.review]\ninclude = ['github', 'git', 'theme-factory']\ndeny = ['github.merge_*']"]
    home.write("config.toml", "".join(entries))
    home.write(".codex/config.toml", "")
    home.run(SKILLWAY, "refresh")
    home.run(SKILLWAY, "install", "github", "theme-factory", "--agent", "codex")
    for turn in range(12):
        home.run(SKILLWAY, "call", "time", "get_current_time", *(["--timezone", "UTC"] if turn % 5 else []))
    details = ["/server?name=github" + tab for tab in ["", "&tab=settings", "&tab=guards", "&tab=stderr"]]
    details += ["/server/tool?name=github&tool=create_issue", "/workspace?name=review", "/generate?workspace=review"]
    details += ["/skill?name=theme-factory", "/skill?name=ref:tides"]
    details += [f"/installed?folder={home.path}/.codex/skills/github"]
    tour(ui, home.path / "screenshots", SECTIONS + details)
