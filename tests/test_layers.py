"""Imports point one way, in the order of the manual's map of the code."""

import ast
import re
from graphlib import TopologicalSorter

from pgcore.runner.chapters import PACKAGE, ROOT

SOURCES = {
    ".".join(file.relative_to(ROOT).with_suffix("").parts).removesuffix(".__init__"): file
    for file in PACKAGE.rglob("*.py")
}


def imported_by(module):
    for node in ast.walk(ast.parse(SOURCES[module].read_text(encoding="utf-8"))):
        if isinstance(node, ast.ImportFrom) and node.module.split(".")[0] == "pgcore":
            for alias in node.names:
                whole = f"{node.module}.{alias.name}"
                yield whole if whole in SOURCES else node.module


def test_each_layer_imports_only_from_those_above_it():
    table = (ROOT / "book/manual/code_map.md").read_text(encoding="utf-8")
    layers = ["pgcore", *re.findall(r"^\| `(\w+)(?:/|\.py)` \|", table, flags=re.M)]

    def rank(module):
        return layers.index(module.split(".")[:2][-1])

    backward = [(a, b) for a in SOURCES for b in imported_by(a) if rank(b) > rank(a)]
    assert not backward


def test_no_modules_import_each_other():
    order = TopologicalSorter({module: set(imported_by(module)) for module in SOURCES})
    assert set(order.static_order()) == set(SOURCES)
