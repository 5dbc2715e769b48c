"""What summaries say, and the worked examples."""

import runpy
from pathlib import Path

import numpy as np
import pytest

import jaxcount as jc

EXAMPLES = Path(__file__).resolve().parents[2] / "examples"


def test_a_summary_names_the_status_dropped_rows_and_aliased_terms():
    data = jc.datasets.insurance().assign(same=1.0)
    data.loc[5, "same"] = np.nan
    with pytest.warns(jc.DroppedRowsWarning):
        fit = jc.fit("Claims ~ District + Group + Age + same", data, exposure="Holders")
    text = " ".join(fit.summary().split())
    for words in (
        "boundary",
        "alpha = 0",
        "theta",
        "1 of the 64 rows",
        "(aliased): same",
        "Holders",
    ):
        assert words in text
    assert repr(fit.summary()) == str(fit.summary())
    assert "63 observations" in repr(fit)


def test_the_summary_of_a_large_batch_is_short():
    fits = jc.fit_many(counts=np.random.default_rng(0).poisson(9, (5, 20_000)), family="poisson")
    assert "20,000 ok" in fits.summary()
    assert len(fits.summary().splitlines()) < 30


def test_users_text_stays_text_in_html():
    data = jc.datasets.quine().rename(columns={"Days": "<i>days"})
    data = data.replace({"Eth": {"N": "b<script>"}, "Sex": {"F": "<img src=x>"}})
    formula = "`<i>days` ~ Eth"
    for result in (
        jc.fit(formula, data),
        jc.fit_many(formula, data, by="Sex"),
        jc.compare(formula, data, ["poisson", "nb2"], by="Sex"),
    ):
        page = result._repr_html_()
        assert "&lt;i&gt;days" in page
        assert not any(tag in page for tag in ("<i>", "<script", "<img"))


@pytest.mark.parametrize(
    ("name", "figures"),
    [
        (
            "macoma",
            ["386.08", "252.25", "273.21", "241.49", "238.75", "8.2e-05", "a = 0", "within 0.005"],
        ),
        ("insurance", ["0.7912", "0.7011", "0.8929", "0.9005", "51.42", "-1.4987"]),
        ("quine", ["Age[T.F3]:Lrn[T.SL] (count part)", "odds ratio"]),
        ("titanic", ["alpha = 0.104", "0.0684", "0.0599", "X'WX: True"]),
    ],
)
def test_example(name, figures, capsys):
    runpy.run_path(str(EXAMPLES / f"{name}.py"), run_name="__main__")
    printed = " ".join(capsys.readouterr().out.split())
    assert [figure for figure in figures if figure not in printed] == []
