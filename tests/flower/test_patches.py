"""The table of patches is complete, and a patch whose target is missing fails clearly."""

import ast
import importlib
import os
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import pytest

from corneafed.flower import polling, superlink
from corneafed.flower.patches import PATCHES, PatchError, apply_patch

REPOSITORY = Path(__file__).parents[2]
# The import linter lets no other module import Flower.
SOURCES = [
    *sorted((REPOSITORY / "corneafed/flower").glob("*.py")),
    REPOSITORY / "corneafed/client/app.py",
    REPOSITORY / "corneafed/server/app.py",
]
SOURCES.remove(REPOSITORY / "corneafed/flower/patches.py")
# By file, the variables other than `self` whose attributes are assigned. None is Flower's.
NOT_FLOWERS = {"fleet_auth.py": {"node"}, "serving.py": {"config"}, "app.py": {"exchange"}}

# In a process of its own, since the patches last. It serves on loopback, and dials only itself.
START_EVERY_ROLE = """
import json
from pathlib import Path
from corneafed.flower import patches

apply_patch = patches.apply_patch

def recorded(target, *arguments, **options):
    print(target)
    return apply_patch(target, *arguments, **options)

patches.apply_patch = recorded
from corneafed.flower import credentials, messages, runs, superlink, supernode
from corneafed.flower.endpoint import Endpoint
from corneafed.flower.in_process_grid import LocalGrid

superlink.serve = lambda *arguments: None
superlink.run_superlink(None, None, Path("link.json"), register=None, steps=None, receive=None)
with runs.open_run(Endpoint.wait_for(Path("link.json")), lambda: None):
    pass

supernode.node_loop.start_client_internal = lambda **options: None
route = {"address": "", "trust": "", "key": credentials.new_key().decode()}
Path("route.json").write_text(json.dumps(route))
supernode.run_supernode(Path("route.json"), Path("node.json"))

LocalGrid({}).push_messages(messages.requests(b"", [2]))
"""


def test_a_patch_replaces_an_attribute_or_an_entry_and_returns_the_previous_value():
    grid, defaults = SimpleNamespace(_client="stock"), {"initial_backoff": 1}
    assert apply_patch("HttpGrid._client", grid, "ours") == "stock"
    assert apply_patch("pull_objects.initial_backoff", defaults, 0) == 1
    assert (grid._client, defaults) == ("ours", {"initial_backoff": 0})


@pytest.mark.parametrize("target", PATCHES)
def test_a_missing_target_is_an_error_and_is_not_created(target):
    def constructor(self):
        self.renamed = None

    owner, entries = SimpleNamespace(), {}
    for each, set_by in [(owner, None), (entries, None), (owner, constructor)]:
        with pytest.raises(PatchError, match=f"Flower has no {target},"):
            apply_patch(target, each, "ours", set_by=set_by)
    assert vars(owner) == entries == {}


def test_the_product_reports_a_target_that_flower_has_dropped(monkeypatch):
    monkeypatch.setattr(polling.pull_objects, "__kwdefaults__", None)
    with pytest.raises(PatchError, match="initial_backoff"):
        polling.shorten_object_waits()
    with pytest.raises(PatchError, match="activate_node"):
        superlink._readmit_at_once(SimpleNamespace())


def test_a_patch_that_is_not_in_the_table_is_an_error():
    grid = SimpleNamespace(_token="stock")
    with pytest.raises(PatchError, match="not listed"):
        apply_patch("HttpGrid._token", grid, "ours")
    assert grid._token == "stock"


def test_the_product_applies_every_listed_patch_to_the_real_flower(tmp_path):
    variables = os.environ | {"PYTHONPATH": str(REPOSITORY), "FLWR_HOME": str(tmp_path)}
    command = [sys.executable, "-P", "-c", START_EVERY_ROLE]
    applied = subprocess.check_output(command, cwd=tmp_path, env=variables, text=True, timeout=300)
    assert set(applied.split()) == set(PATCHES)
    assert all(PATCHES.values())


@pytest.mark.parametrize("file", SOURCES, ids=lambda file: f"{file.parent.name}/{file.name}")
def test_nothing_is_patched_around_the_table(file):
    tree = ast.parse(file.read_bytes())
    allowed = {"self", *NOT_FLOWERS.get(file.name, ())}
    calls = (node for node in ast.walk(tree) if isinstance(node, ast.Call))
    patching = (call for call in calls if ast.unparse(call.func) == "apply_patch")
    patched = [argument for call in patching for argument in call.args]
    for node in ast.walk(tree):
        match node:
            case ast.Attribute(value=owner, ctx=ast.Store() | ast.Del()):
                assert ast.unparse(owner) in allowed, ast.unparse(node)
            case ast.Subscript(value=ast.Attribute(value=owner), ctx=ast.Store() | ast.Del()):
                assert ast.unparse(owner) in {*allowed, "os"}, ast.unparse(node)
            case ast.Attribute(attr="__dict__" | "__defaults__" | "__kwdefaults__" | "__setattr__"):
                assert node in patched, ast.unparse(node)
            case ast.Name(id=name):
                assert name not in ("setattr", "delattr", "vars"), f"line {node.lineno}"

    # A subclass of one of Flower's classes could also patch it through `self`.
    module = importlib.import_module(f"corneafed.{file.parent.name}.{file.stem}")
    for definition in (node for node in tree.body if isinstance(node, ast.ClassDef)):
        bases = getattr(module, definition.name).__mro__
        flowers = [b for b in bases if b.__module__.startswith("flwr") and "__init__" in vars(b)]
        inherited = {name for base in flowers for name in base.__init__.__code__.co_names}
        attributes = (node for node in ast.walk(definition) if isinstance(node, ast.Attribute))
        assert not inherited & {node.attr for node in attributes if isinstance(node.ctx, ast.Store)}
