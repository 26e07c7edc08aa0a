"""A module imports only from those listed before it in docs/architecture.md."""

import ast
import graphlib
import re
from importlib.util import resolve_name
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
LAYERS = re.findall(
    r"^\| `(\w+)(?:\.py|/)` \|",
    (ROOT / "docs" / "architecture.md").read_text(),
    re.MULTILINE,
)


def imports():
    """Each module's imports from the package, those inside functions too."""
    found = {}
    for path in (ROOT / "kinteg_pgm").rglob("*.py"):
        parts = path.relative_to(ROOT).with_suffix("").parts
        targets = found[".".join(parts).removesuffix(".__init__")] = set()
        for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
            if isinstance(node, ast.ImportFrom) and node.level:
                base = resolve_name(
                    "." * node.level + (node.module or ""), ".".join(parts[:-1])
                )
                targets |= (
                    {base}
                    if node.module
                    else {f"{base}.{alias.name}" for alias in node.names}
                )
    return {
        name: targets
        for name, targets in found.items()
        if name not in ("kinteg_pgm", "kinteg_pgm.__main__")
    }


def test_imports_go_one_way():
    graph = imports()
    assert {name.split(".")[1] for name in graph} == set(LAYERS)
    upward = [
        (name, target)
        for name, targets in graph.items()
        for target in targets
        if LAYERS.index(target.split(".")[1]) > LAYERS.index(name.split(".")[1])
    ]
    assert not upward
    assert len(list(graphlib.TopologicalSorter(graph).static_order())) >= len(
        graph
    )  # raises on a cycle
