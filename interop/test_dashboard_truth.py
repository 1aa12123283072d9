"""In a real Chromium: the dashboard changes only what was asked for, and shows what is so."""

import json
import os
import signal
import tomllib

import pytest
from playwright.sync_api import expect

from browser import dashboard
from harness import REPOSITORY, SKILLWAY
from team import scripted

ODD_CONFIG = r"""# Mine.
[servers.program]
Command = "run\nme"   # A line break, which no input can hold.
args = ["--prefix", "", "--sep", " ", "a\nb", '"quoted"', "--token", "hunter22hunter22"]
env = { PORT = 80, TZ = " Europe/Paris ", NOTE = "a # b", API_KEY = "line\nbreak" }
description = "  Two\r\nlines.\r  "
cwd = " ."
call_timeout = 9
shared = false
sandbox = { write = ["$odd", " x "], network = true }

[servers.address]
url = "http://127.0.0.1:1/mcp?key=hunter22hunter22"
headers = { Authorization = "Bearer hunter22hunter22" }
transport = "Pigeon"

[workspaces.w]
include = ["program"]
description = " Use when…\n"
"""


@pytest.fixture
def ui(home):
    with dashboard(home) as opened:
        yield opened


def test_saving_any_form_untouched_leaves_the_config_byte_for_byte(home, ui):
    file = home.write("config.toml", ODD_CONFIG)
    for path, button, said in [
        ("/server?name=program&tab=settings", "Save", "Nothing was changed"),
        ("/server?name=address&tab=settings", "Save", "Nothing was changed"),
        ("/server?name=program&tab=guards", "Save the sandbox", "Nothing was changed"),
        ("/workspace?name=w", "Save the description", "Saved"),
    ]:
        ui.open(path)
        ui.press(button)
        ui.toast("good", said)
        assert file.read_bytes() == ODD_CONFIG.encode(), path

    ui.open("/server?name=program&tab=settings")
    ui.page.get_by_text("An address").click()
    ui.field("url").fill("http://127.0.0.1:1/mcp")
    ui.agrees = False
    with ui.page.expect_event("dialog"):
        ui.press("Save")
    ui.settle()
    assert "• env" in ui.questions[0]
    assert file.read_bytes() == ODD_CONFIG.encode()

    ui.page.get_by_text("A program").click()
    for name, line in [("args", "more"), ("env", 'export NEW="x"')]:
        ui.field(name).fill(f"{ui.field(name).input_value()}\n{line}")
    ui.press("Save")
    ui.toast("bad", "did not start")
    expected = tomllib.loads(ODD_CONFIG)
    expected["servers"]["program"]["args"].append("more")
    expected["servers"]["program"]["env"]["NEW"] = "x"
    assert tomllib.loads(file.read_text()) == expected


def test_an_open_page_follows_a_server_the_gateway_and_the_dashboard_itself(home, ui):
    fault = home.write("fault", "out of cheese")
    home.write("config.toml", scripted(home, "s", {"brokenBy": str(fault)}))
    ui.open("/server?name=s")
    ui.press("Test")
    ui.toast("bad", "did not start")
    ui.shows("out of cheese", "#condition")
    fault.unlink()
    home.run(SKILLWAY, "call", "s", "count").check_returncode()
    ui.shows("Running", "#standing")
    expect(ui.page.locator("main")).not_to_contain_text("not available")

    ui.follow("Overview")
    ui.field("address").fill("127.0.0.1:0")
    ui.press("Start the gateway")
    ui.shows("It stays up", "#gateway-state")
    home.run(SKILLWAY, "stop")
    ui.shows("Start the gateway", "#gateway-state")

    ui.open("/activity")
    ui.page.locator("#calls code").first.select_text()
    home.run(SKILLWAY, "call", "s", "count")
    ui.shows("Paused", "#pulse")
    ui.page.evaluate("getSelection().removeAllRanges()")
    ui.shows("Live", "#pulse")
    [process] = home.processes(" ui ")
    os.kill(process, signal.SIGTERM)
    ui.shows("Not connected", "#pulse")


def test_no_row_moves_when_a_member_is_switched_and_one_can_be_indexed_there(home, ui):
    for name in ["apple", "berry"]:
        home.write(f"skills/{name}/SKILL.md", f"---\nname: {name}\ndescription: Fruit.\n---\nText.")
    servers = scripted(home, "first", {}) + scripted(home, "second", {"instructions": "Other."})
    home.write("config.toml", f"skills.mine.path = 'skills'\nworkspaces.w.include = ['gone']\n{servers}")
    ui.open("/server?name=first")
    ui.press("Refresh")
    ui.toast("good", "It lists")
    ui.open("/workspace?name=w")
    switches = [ui.switch(f"Include {name}") for name in ["first", "second", "apple", "berry"]]
    places = [switch.bounding_box() for switch in switches]
    for at, name in [(3, "berry"), (0, "first"), (1, "second")]:
        switches[at].check()
        ui.shows(name, "#roll")
        ui.settle()
        assert [switch.bounding_box() for switch in switches] == places, name
    ui.press("Index its tools")
    ui.shows("tools of second")


def test_a_call_keeps_its_arguments_is_cancelled_and_code_becomes_a_workflow(home, ui):
    home.write("config.toml", scripted(home, "s", {"journal": str(home.path / "journal")}))
    ui.open("/server?name=s")
    ui.press("Refresh")
    ui.follow("echo")
    ui.field("argument:message").fill("ahoy")
    ui.press("Write JSON instead")
    assert json.loads(ui.field("json").input_value()) == {"message": "ahoy"}
    ui.press("Use the form")
    expect(ui.field("argument:message")).to_have_value("ahoy")

    ui.follow("Code")
    expect(ui.page.locator("#cancel")).to_be_hidden()
    ui.field("code").fill("await tools.s.hang()")
    ui.press("Run")
    while "tools/call hang" not in (home.path / "journal").read_text():
        ui.page.wait_for_timeout(50)
    ui.press("Cancel the call")
    ui.shows("Cancelled", "#result")

    ui.field("code").fill("return await tools.s.count() + await tools.s.count()")
    ui.press("Run")
    ui.shows("2 calls", "#result")
    for name, value in [("skill", "sums"), ("name", "twice"), ("description", "Counts twice.")]:
        ui.field(name).fill(value)
    ui.press("Save the workflow")
    ui.toast("good", "Saved the tool sums.twice")
    assert home.run(SKILLWAY, "call", "sums", "twice").stdout == "7\n"
    ui.follow("Activity")
    ui.shows("A run of code, with 3 calls", "#calls")


def test_a_remote_server_is_added_logged_in_to_called_and_logged_out_of(home, ui):
    with home.serving(["node", REPOSITORY / "interop" / "issuer.mjs"]) as url:
        ui.open("/servers/new")
        ui.field("name").fill("tides")
        ui.page.get_by_text("An address").click()
        ui.field("url").fill(url)
        ui.press("Add the server")
        ui.shows("Needs a login", "#standing")
        ui.press("Log in")
        with ui.page.expect_popup() as issuer:
            ui.follow("Open the login page")
        expect(issuer.value.locator("body")).to_contain_text("Logged in")
        ui.follow("whoami")
        ui.press("Run")
        ui.shows("tester tides", "#result")

        ui.follow("← tides", "Settings")
        ui.press("Log out")
        ui.toast("good", "Logged out")
        assert home.run(SKILLWAY, "call", "tides", "whoami").returncode == 3
        ui.shows("Needs a login", "#standing")


def test_a_git_package_goes_into_the_projects_config_and_is_updated_and_rolled_back(home, ui):
    def commit(body):
        home.write("kit/skills/pdf/SKILL.md", f"---\nname: pdf\ndescription: Fills forms.\n---\n{body}\n")
        git = ["git", "-C", "kit", "-c", "user.name=t", "-c", "user.email=t@example.com"]
        for words in [["init"], ["add", "."], ["commit", "-m", "x"]]:
            home.run(*git, *words).check_returncode()

    commit("First.")
    ui.follow("Packages")
    ui.field("source").fill(f"file://{home.path}/kit")
    ui.page.get_by_text("More options").click()
    ui.field("project").check()
    ui.press("Show what it has")
    ui.shows("1 skill: pdf", "#proposal")
    assert not (home.path / "skillway.toml").exists()
    ui.press("Add it")
    ui.shows("project", "li:has-text('kit')")
    assert "kit" in tomllib.loads((home.path / "skillway.toml").read_text())["packages"]
    assert not (home.path / "config.toml").exists()

    commit("Second.")
    ui.press("Check for updates")
    ui.press("Read the changes")
    expect(ui.page.locator("ins")).to_have_text("+ Second.")
    ui.press("Update to this")
    ui.toast("good", "Updated 1 package")
    assert "Second." in home.run(SKILLWAY, "show", "pdf").stdout
    ui.follow("kit")
    ui.press("Roll back")
    ui.toast("good", "Rolled kit back")
    assert "First." in home.run(SKILLWAY, "show", "pdf").stdout
