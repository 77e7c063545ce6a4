"""Imports point one way, in both languages, and a type's name means one thing."""

import ast
import graphlib
import re
from collections import Counter
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
PACKAGE, CRATE = ROOT / "python" / "scorequant", ROOT / "src"

# From the top down. A folder imports only from lines below its own.
PYTHON_LAYERS = [
    "__init__ comparison display impacts",
    "plot",
    "export",
    "binning",
    "report",
    "workspace rule scores certify selection",
    "likelihood data",
    "_base",
    "_core limits",
]
RUST_LAYERS = [
    "lib",
    "python",
    "partition fit workspace",
    "report",
    "solvers",
    "objective rule features",
    "sums",
    # The certificates sit this low so that they can share no arithmetic with the solvers.
    "table exact",
    "kernels",
    "linalg runtime",
    "memory",
    "error",
]


def python_imports():
    """For each module, the package's modules that it imports anywhere, functions included."""
    paths = {
        path.relative_to(PACKAGE).with_suffix("").parts: path for path in PACKAGE.rglob("*.py")
    }
    graph = {}
    for module, path in paths.items():
        graph[module] = set()
        for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
            if isinstance(node, ast.ImportFrom) and node.level:
                source = (*module[: -node.level], *(node.module.split(".") if node.module else ()))
                for alias in node.names:
                    options = [(*source, alias.name), (*source, alias.name, "__init__"), source]
                    options.append((*source, "__init__") if source else None)
                    graph[module].add(next((one for one in options if one in paths), ("_core",)))
    return graph


def rust_sources():
    """The text of each file, without its tests and comments."""
    paths = [path for path in CRATE.rglob("*.rs") if path.stem != "tests"]
    texts = (
        path.read_text(encoding="utf-8").partition("#[cfg(test)]\nmod tests {")[0] for path in paths
    )
    modules = (path.relative_to(CRATE).with_suffix("").parts for path in paths)
    return {module: re.sub("//.*", "", text) for module, text in zip(modules, texts, strict=True)}


def rust_imports():
    """For each file, the top-level modules that it names, and the files beside it."""
    sources, graph = rust_sources(), {}
    for module, text in sources.items():
        names = re.findall(r"\bcrate::(\w+)", text)
        graph[module] = {(name,) for name in names if name not in ("require", module[0])}
        folder = module[: -2 if module[-1] == "mod" else -1]
        siblings = ((*folder, name) for name in re.findall(r"\bsuper::(\w+)::", text))
        graph[module] |= {sibling for sibling in siblings if sibling in sources}
    return graph


LANGUAGES = [(python_imports, PYTHON_LAYERS), (rust_imports, RUST_LAYERS)]


@pytest.mark.parametrize(("imports", "layers"), LANGUAGES)
def test_a_folder_imports_only_from_below(imports, layers):
    depth = {name: line for line, names in enumerate(layers) for name in names.split()}
    upwards = [
        (module, source)
        for module, sources in imports().items()
        for source in sources
        if source[0] != module[0] and depth[source[0]] <= depth[module[0]]
    ]
    assert not upwards


@pytest.mark.parametrize("imports", [python_imports, rust_imports])
def test_no_files_import_each_other(imports):
    graph = imports()
    assert len(list(graphlib.TopologicalSorter(graph).static_order())) >= len(graph) > 50


def test_no_two_types_share_a_name():
    rust = "".join(rust_sources().values())
    python = "".join(path.read_text(encoding="utf-8") for path in PACKAGE.rglob("*.py"))
    for text, pattern in [
        (rust, r"^(?:pub(?:\(\w+\))? )?(?:struct|enum|trait) (\w+)"),
        (python, r"^class _?(\w+)"),
    ]:
        counts = Counter(re.findall(pattern, text, re.MULTILINE))
        assert len(counts) > 50 and not [name for name, count in counts.items() if count > 1]
