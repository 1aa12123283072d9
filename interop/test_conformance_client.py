"""The conformance suite's client scenarios, played by Skillway's own upstream code."""

import json
import re
import subprocess
import sys

import pytest

from harness import NODE_PROGRAMS, REPOSITORY, SKILLWAY

LISTING = subprocess.run(
    [NODE_PROGRAMS / "conformance", "list", "--client"], capture_output=True, text=True, check=True
)
SCENARIOS = re.findall(r"^  - (\S+) \[(.*)\]", LISTING.stdout, re.MULTILINE)

# Each scenario runs in the newest version of each era that it applies to.
RUNS = [
    (name, version)
    for name, versions in SCENARIOS
    for version in sorted({versions.split(",")[-1]} | ({"2025-11-25"} & set(versions.split(","))))
    if versions != "extension"
]
SKILLS = [f"sep-2640-client-{name}" for name in ["no-prefetch", "verify-digest", "verify-size", "verify-frontmatter"]]
RUNS += [(name, None) for name in SKILLS]


def test_only_extensions_that_we_do_not_declare_are_left_out():
    left_out = [name for name, _ in SCENARIOS if name not in dict(RUNS)]
    optional = ("auth/client-credentials-", "auth/enterprise-", "auth/dpop", "auth/wif-")
    assert (len(SCENARIOS), len(left_out)) == (48, 6)
    assert all(name.startswith(optional) for name in left_out)


@pytest.mark.parametrize(("scenario", "version"), RUNS)
def test_the_scenario_passes(home, scenario, version):
    driver = f"env SKILLWAY_PROGRAM={SKILLWAY} {sys.executable} {REPOSITORY}/interop/conformance_client.py"
    options = ["--command", driver, "--scenario", scenario, "-o", "report"]
    options += ["--spec-version", version] if version else []
    run = home.run(NODE_PROGRAMS / "conformance", "client", *options)
    (report,) = home.path.glob("report/**/checks.json")
    checks = json.loads(report.read_text())
    faults = [(check["id"], check.get("errorMessage")) for check in checks if check["status"] in ("FAILURE", "WARNING")]
    assert (faults, run.returncode) == ([], 0), (report.parent / "stderr.txt").read_text()
    assert any(check["status"] == "SUCCESS" for check in checks)
