"""Each crate's top-level modules are few, and depend on each other in one direction."""

import re
from graphlib import CycleError, TopologicalSorter

import pytest

from harness import REPOSITORY

MAX_MODULES = 16
CRATES = sorted(folder.name for folder in (REPOSITORY / "crates").iterdir())


def paths_in(tree):
    """The whole paths in what follows `use`: `a::{b, c::d}` has `a::b` and `a::c::d`."""
    tree = re.sub(r"\s+as\s+\w+|\s", "", tree)
    while (flatter := re.sub(r"([\w:]*)\{([^{}]*)\}", spelt_out, tree)) != tree:
        tree = flatter
    return [path.split("::") for path in tree.split(",")]


def spelt_out(group):
    return ",".join(group[1] + item for item in group[2].split(",") if item)


def dependencies(source):
    """Each top-level module, and the others that it uses. A name that `lib.rs` exports counts as its module's."""
    root = source / "lib.rs" if (source / "lib.rs").exists() else source / "main.rs"
    exported = [path for tree in re.findall(r"pub use ([^;]+);", root.read_text()) for path in paths_in(tree)]
    homes = {path[-1]: path[1] if path[0] == "crate" else path[0] for path in exported}
    modules = {file.stem: set() for file in source.glob("*.rs") if file.stem not in ("lib", "main")}
    for file in source.rglob("*.rs"):
        module = file.relative_to(source).parts[0].removesuffix(".rs")
        code = re.sub(r"//.*", "", file.read_text())
        names = {path[1] for tree in re.findall(r"use (crate::[^;]+);", code) for path in paths_in(tree)}
        names |= {*re.findall(r"crate::(\w+)", code)}
        used = {name if name in modules else homes.get(name) for name in names}
        modules.get(module, set()).update(used & modules.keys() - {module})
    return modules


@pytest.mark.parametrize("crate", CRATES)
def test_a_crate_has_few_modules_and_no_cycle_among_them(crate):
    modules = dependencies(REPOSITORY / "crates" / crate / "src")
    assert len(modules) <= MAX_MODULES
    assert modules
    TopologicalSorter(modules).prepare()


def test_a_cycle_through_an_exported_name_is_found(tmp_path):
    (tmp_path / "lib.rs").write_text("pub use {low::{inner::Low}, high::High};")
    (tmp_path / "high.rs").write_text("use crate::{Low};")
    (tmp_path / "low.rs").write_text("fn f(_: crate::High) {}")
    with pytest.raises(CycleError):
        TopologicalSorter(dependencies(tmp_path)).prepare()


def test_the_command_holds_at_most_a_fifth_of_the_source():
    def lines_of(crate):
        return sum(len(file.read_text().splitlines()) for file in (REPOSITORY / "crates" / crate / "src").rglob("*.rs"))

    assert lines_of("skillway-cli") * 5 <= sum(map(lines_of, CRATES))
