"""The plan's figures beside what each real agent sends, for the captured catalogs in SKILLWAY_CATALOGS."""

import json
import os
from pathlib import Path

import pytest

from agents import AGENTS, Gemini, OpenCode, Witness, prompt_tokens

CATALOGS = os.environ.get("SKILLWAY_CATALOGS")
pytestmark = pytest.mark.skipif(not CATALOGS, reason="it needs SKILLWAY_CATALOGS; see docs/tests.md")


def sent(agent):
    return prompt_tokens(agent.converse()[0])


def is_close(planned, real):
    return abs(planned - real) <= max(600, real / 4)


@pytest.mark.parametrize("names", ["*", "[ct]*"], ids=["all", "two"])
@pytest.mark.parametrize("kind", AGENTS)
def test_the_plan_is_true_and_no_agent_sends_more_than_before(home, kind, names):
    agent = kind(home)
    agent.configure({})
    bare = sent(agent)
    captures = {file.stem: json.loads(file.read_text()) for file in sorted(Path(CATALOGS).glob(f"{names}.json"))}
    agent.configure({name: Witness.create(home, name, capture).entry for name, capture in captures.items()})
    before = sent(agent) - bare

    [planned] = agent.set_up()["tokens"]
    first, after = sent(agent) - bare, sent(agent) - bare
    figures = f"planned {planned['before']} to {planned['after']}; sent {before} to {first} and then {after}"
    print(agent.id, len(captures), "servers:", figures)
    assert is_close(planned["before"], before), figures
    assert is_close(planned["after"], after), figures
    assert max(first, after) <= before + 100, figures
    assert after <= 2500 or kind not in (Gemini, OpenCode), figures

    [current] = json.loads(agent.skillway("cost", "--json"))["agents"]
    assert is_close(current["before"], before), current
    assert is_close(current["after"], after), current
