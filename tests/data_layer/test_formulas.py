"""Formulas against formulaic's own matrices, and its traps."""

import json
import subprocess
import sys
import unicodedata

import formulaic
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from support import REFERENCE, needs_reference

from jaxcount import datasets
from jaxcount.data import DroppedRowsWarning, prepare


@pytest.fixture
def frame():
    rng = np.random.default_rng(0)
    n = 80
    return pd.DataFrame(
        {
            "y": rng.poisson(3, n),
            "x": rng.normal(size=n),
            "z": rng.uniform(1, 5, n),
            "k": rng.integers(1, 4, n),
            "flag": rng.random(n) < 0.5,
            "a": rng.choice(["p", "q", "r"], n),
            "b": rng.choice(["u", "v"], n),
            "c": pd.Categorical(rng.choice(["low", "mid", "high"], n), ["low", "mid", "high"]),
        }
    )


def matrix(formula, data, **keywords):
    problem = prepare(formula, data, many=False, **keywords)
    return problem.terms["count"], problem.observations([0]).designs["count"][0]


@pytest.mark.parametrize(
    "right",
    [
        "x + a + flag",
        "0 + a + b",
        "a:b",
        "a:b:c - 1",
        "x:a + b/c",
        "(a + b + c + x)**2 - a:c",
        "a*b*c",
        "C(k) + C(flag) + C(z > 2)",
        "C(a, Treatment('q'))*x",
        "C(a, contr.treatment(base='r')) + C(k, Treatment(2))",
        "C(a, levels=['r', 'p', 'q'])",
        "C(a, Sum) + C(c, contr.poly) + C(k, contr.helmert):x",
        "C(a, contr.SAS) + C(c, contr.diff)",
        "C(a, [[1, 0], [0, 2], [-1, 1]])",
        "log(z) + np.sqrt(z) + I(x**2) + {x*z} + I(a == 'p') + I(flag & (x > 0))",
        "scale(x) + center(z) + standardize(k)",
        "bs(x, df=5):b + poly(z, 3)",
        "bs(x, df=5, include_intercept=True)",
        "cr(x, df=4) + cc(z, df=3)",
        "poly(x, 2, raw=True) + I((z - z.mean()) / z.std())",
    ],
)
def test_matrix_and_prediction_match_formulaic(frame, right):
    expected = formulaic.model_matrix(right, frame, context={})
    problem = prepare(f"y ~ {right}", frame, many=False)
    assert problem.terms["count"] == tuple(expected.columns)
    assert_allclose(problem.observations([0]).designs["count"][0], expected.astype(float))
    slices = {str(term): s for term, s in expected.model_spec.term_indices.items()}
    assert [list(x) for x in problem.term_columns["count"].values()] == list(slices.values())
    new, _ = problem.new_observations(frame.iloc[[7, 3]], [0])
    assert_allclose(new.designs["count"][0], expected.iloc[[7, 3]].astype(float), atol=1e-12)


def test_random_interactions_match_formulaic(frame):
    rng = np.random.default_rng(1)
    for _ in range(25):
        terms = [
            ":".join(rng.choice(list("abcxz"), rng.integers(1, 4), replace=False))
            for _ in range(rng.integers(1, 4))
        ]
        right = " + ".join([str(rng.integers(2)), *terms])
        expected = formulaic.model_matrix(right, frame)
        names, values = matrix(f"y ~ {right}", frame)
        assert names == tuple(expected.columns), right
        assert_allclose(values, expected.astype(float))


@needs_reference
def test_terms_of_the_reference_fits():
    for fit in json.loads((REFERENCE / "real" / "fits.json").read_text()):
        data = pd.read_csv(REFERENCE / "real" / fit["file"])
        parts = {part: fit[part] for part in ("zero", "dispersion", "exposure")}
        problem = prepare(fit["formula"], data, many=False, **parts)
        for part, coefficients in fit["coef"].items():
            assert not coefficients or set(coefficients) == set(problem.terms[part])


def test_a_column_named_class():
    data = datasets.titanic()
    assert matrix("survived ~ class", data)[0][1] == "class[T.second]"
    names, values = matrix("survived ~ C(class, Treatment('third'))", data)
    assert names[1] == "C(class, Treatment('third'))[T.first]"
    assert_array_equal(values[:, 1], data["class"] == "first")


@pytest.mark.parametrize(
    ("name", "written"),
    [
        ("water temp", "`water temp`"),
        ("water temp", "water temp"),
        ("depth (m) ~ |", "`depth (m) ~ |`"),
        ("température", "température"),
        (unicodedata.normalize("NFD", "année"), "année"),
        ("µg", "µg"),
        ("Sepal.Length", "Sepal.Length"),
        ("yield", "yield"),
        ("log", "log"),
        ("2020", "`2020`"),
    ],
)
def test_awkward_names(frame, name, written):
    data = frame.rename(columns={"z": name, "y": "no. of eggs"})
    _, values = matrix(f"no. of eggs ~ {written} + log({written})", data)
    assert_allclose(values[:, 1:], np.column_stack([frame.z, np.log(frame.z)]))


def test_dot_leaves_out_the_columns_with_another_job(frame):
    names, _ = matrix("y ~ . - k", frame[["y", "x", "z", "k", "b"]], exposure="z")
    assert names == ("Intercept", "x", "b[T.v]")


def test_offsets_in_every_part_add_up(frame):
    problem = prepare(
        "y ~ x + offset(log(z)) + offset(k)", frame, many=False, offset="x", zero="offset(-x)"
    )
    assert problem.terms["count"] == ("Intercept", "x")
    new, _ = problem.new_observations(frame, [0])
    for offsets in (problem.observations([0]).offsets, new.offsets):
        assert set(offsets) == {"count", "zero"}
        assert_allclose(offsets["count"][0], np.log(frame.z) + frame.k + frame.x)
        assert_allclose(offsets["zero"][0], -frame.x)


def test_one_missing_value_under_scale_drops_one_row(frame):
    frame.loc[4, "x"] = np.nan
    with pytest.warns(DroppedRowsWarning, match="1 of 80 rows.*'x'.*row 4"):
        _, values = matrix("y ~ scale(x)", frame)
    assert_allclose(values[:, 1], ((frame.x - frame.x.mean()) / frame.x.std()).dropna())


def test_arithmetic_is_that_of_real_numbers():
    data = {"y": [1, 2], "n": [10**7, 2], "p": [True, False], "q": [True, True]}
    _, values = matrix("y ~ 0 + I(n**3) + I(p + q) + exp10(p)", data)
    assert_allclose(values, [[1e21, 2, 10], [8, 1, 1]])


def test_an_expression_as_the_response(frame):
    assert_array_equal(
        prepare("I(y + k) ~ 1", frame, many=False).observations([0]).counts[0], frame.y + frame.k
    )


@pytest.mark.parametrize(
    ("formula", "message"),
    [
        ("y ~ x + (1 | a)", "Random effects.*by=.*cluster="),
        ("y ~ (x || a)", "Random effects.*by=.*cluster="),
        ("y ~ x | z", "zero="),
        ("y ~ falg", "no column 'falg'. Did you mean 'flag'"),
        ("Y ~ x", "Did you mean 'y'"),
        ("y ~ lgo(z)", "unknown function 'lgo'. Did you mean 'log'"),
        ("y ~ log(k - 1)", r"log\(k - 1\) is not finite in row \d+, where k is 1"),
        ("y ~ offset(log(k - 1))", "exposure="),
        ("y ~ log(a)", "'a' is not numeric"),
        ("y ~ offset(a)", "must be numeric"),
        ("y ~ offset(z):x", "interaction"),
        ("y ~ x - offset(z)", "subtracted"),
        ("y ~ C(a, Treatment('s'))", "reference level 's'"),
        ("y ~ C(a, 'p')", "Treatment"),
        ("y ~ C(a, levels=['p', 'q'])", "level 'r'"),
        ("y ~ C(a, [[1, 0], [0, 1]])", "contrast"),
        ("y ~ x + x^2", r"I\(x\*\*2\)"),
        ("y ~ offset(poly(x, 2))", "one value a row"),
        ("y ~ x +", "Cannot read"),
        ("y ~ log(x", "Cannot read"),
        ("y ~ x ~ z", "Cannot read"),
        ("y ~ ()", "formula|columns"),
        ("y ~", "nothing after"),
        ("y ~ 0", "no columns"),
        ("y + k ~ x", "one column"),
        ("~ x", "No counts"),
        ("y ~ bs(x, df=100000)", "limit of 2,000"),
        ("y ~ (a + b + c)**999999999", "limit"),
        ("y ~ I(x + 9**9**9)", "too large"),
    ],
)
def test_mistakes_get_a_clear_error(frame, formula, message):
    with pytest.raises(ValueError, match=message):
        prepare(formula, frame, many=False)


def test_reduced_formulas_keep_the_rows(frame):
    frame.loc[0, "x"] = np.nan
    with pytest.warns(DroppedRowsWarning):
        full = prepare("y ~ x + a*b + {k*2} + offset(z)", frame, many=False, zero="b")
    assert full.droppable_terms("count") == ["x", "k * 2", "a:b"]
    kept = [i for i, term in enumerate(full.terms["count"]) if ":" not in term]
    reduced = full.without_term("count", "a:b").observations([0])
    assert_array_equal(reduced.designs["count"], full.observations([0]).designs["count"][..., kept])
    assert_array_equal(reduced.offsets["count"][0], frame.z[1:])
    smaller = full.with_formulas("~ a", zero="1")
    assert smaller.formulas == {"count": "~ a", "zero": "~ 1", "dispersion": "~ 1"}
    assert smaller.same_rows(full)
    assert not prepare("y ~ a", frame, many=False).same_rows(full)
    with pytest.raises(ValueError, match="'flag' is not one"):
        full.with_formulas("~ flag")


def test_arrays_and_intercepts_do_not_import_formulaic():
    code = (
        "import sys; from jaxcount.data import prepare; prepare(counts=[1], many=False);"
        "prepare('y ~ 1', {'y': [1]}, many=False); assert 'formulaic' not in sys.modules"
    )
    subprocess.run([sys.executable, "-c", code], check=True)


def test_a_formula_as_wide_as_the_limit():
    data = {f"x{i}": np.array([i, 1.0]) for i in range(1999)} | {"y": [1, 2]}
    names, values = matrix("y ~ .", data)
    assert (len(names), values[0, -1]) == (2000, 1998)
