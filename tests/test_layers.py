"""Imports point one way: down this list."""

import ast
from pathlib import Path

import pytest

PACKAGE = Path(__file__).resolve().parents[1] / "jaxcount"
LAYERS = [
    {"__init__", "__main__"},
    {"cli"},
    {"report"},
    {"plots", "sklearn", "numpyro"},
    {"api"},
    {"results"},
    {"storage"},
    {"inference"},
    {"files", "datasets"},
    {"batch", "data"},
    {"core"},
    {"families"},
    {"distributions"},
    {"special"},
    {"observations", "extras", "atomic"},
]
DEPTH = {name: depth for depth, names in enumerate(LAYERS) for name in names}
WITHOUT_JAX = {"data", "files", "datasets", "observations"}
WITHOUT_PANDAS = {"core", "families", "distributions", "special", "observations"}


def imports(path):
    for node in ast.walk(ast.parse(path.read_text())):
        if isinstance(node, ast.Import):
            yield from (alias.name.split(".") for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            yield from ([*node.module.split("."), alias.name] for alias in node.names)


@pytest.mark.parametrize(
    "layer", sorted({path.stem for path in PACKAGE.glob("*")} - {"__pycache__", "py"})
)
def test_imports_point_down(layer):
    for path in [*PACKAGE.glob(f"{layer}.py"), *PACKAGE.glob(f"{layer}/**/*.py")]:
        for library, *inside in imports(path):
            if library == "jaxcount" and inside[:1] != [layer]:
                assert DEPTH.get(inside[0] if inside else "", DEPTH["api"]) > DEPTH[layer], (
                    path,
                    inside,
                )
            assert not (library == "jax" and layer in WITHOUT_JAX), path
            assert not (library == "pandas" and layer in WITHOUT_PANDAS), path
