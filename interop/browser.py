"""Driving `skillway ui` with the system's Chromium."""

import json
import shutil
import subprocess
from collections.abc import Iterator
from contextlib import contextmanager

from playwright.sync_api import Dialog, Locator, Page, expect, sync_playwright

from harness import PATIENCE, SKILLWAY, Home

expect.set_options(timeout=PATIENCE * 1000 / 3)


class Dashboard:
    """A page that has opened the launch link."""

    def __init__(self, page: Page, link: str) -> None:
        self.page = page
        self.root = link.split("/?")[0]
        # Script errors, and whatever the page's policy had to block.
        self.faults: list[str] = []
        page.on("pageerror", lambda error: self.faults.append(str(error)))
        page.on("console", lambda said: self.faults.append(said.text) if "Policy" in said.text else None)
        # The questions that the page has put, and whether the next ones get a yes.
        self.questions: list[str] = []
        self.agrees = True
        page.on("dialog", self.answer)
        page.goto(link)

    def answer(self, dialog: Dialog) -> None:
        self.questions.append(dialog.message)
        if self.agrees:
            dialog.accept()
        else:
            dialog.dismiss()

    def open(self, path: str) -> None:
        self.page.goto(self.root + path)
        self.settle()

    def settle(self) -> None:
        expect(self.page.locator("[aria-busy]")).to_have_count(0)

    def follow(self, *names: str) -> None:
        for name in names:
            self.page.get_by_role("link", name=name, exact=True).first.click()
            self.page.wait_for_load_state()

    def press(self, name: str) -> None:
        self.page.get_by_role("button", name=name, exact=True).click()

    def toast(self, tone: str, text: str) -> None:
        expect(self.page.locator(f".toast.{tone}", has_text=text).first).to_be_visible()

    def field(self, name: str) -> Locator:
        return self.page.locator(f'[name="{name}"]')

    def switch(self, name: str) -> Locator:
        return self.page.get_by_role("switch", name=name, exact=True)

    def shows(self, text: str, within: str = "body") -> None:
        expect(self.page.locator(within).first).to_contain_text(text)


@contextmanager
def dashboard(home: Home, width: int = 1280, height: int = 800) -> Iterator[Dashboard]:
    """Ends the daemon too."""
    command = [SKILLWAY, "ui", "--json"]
    with (
        subprocess.Popen(command, cwd=home.path, env=home.environment, stdout=subprocess.PIPE) as ui,
        sync_playwright() as playwright,
    ):
        assert ui.stdout is not None
        try:
            browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
            page = browser.new_page(viewport={"width": width, "height": height})
            opened = Dashboard(page, json.loads(ui.stdout.readline())["url"])
            yield opened
            assert opened.faults == []
        finally:
            ui.terminate()
            home.run(SKILLWAY, "stop")
