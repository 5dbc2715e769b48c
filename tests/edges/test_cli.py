import csv
import io
import json
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import jaxcount as jc
from jaxcount.cli import main, parser
from jaxcount.families import FAMILIES

POISSON = ("--family", "poisson")
NUMBERS = (
    "estimate",
    "std_error",
    "statistic",
    "p_value",
    "conf_low",
    "conf_high",
    "aic",
    "loglik",
)
EXACT = dict.fromkeys(NUMBERS, lambda text: float(text or "nan"))  # pandas rounds the last digit
SALAMANDERS = jc.datasets.salamanders()


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("t.csv").write_text("site,x,n\n007,1,2\n007,2,4\n7,1,1\n7,3,0\n")


@pytest.fixture
def run(capsys):
    def run(*arguments, code=0):
        found = main(arguments)
        out, run.err = capsys.readouterr()
        assert found == code, run.err
        return out

    return run


@pytest.fixture
def table(run):
    def table(*arguments, **options):
        text = io.StringIO(run(*arguments, "--format", "csv", **options))
        return pd.read_csv(text, dtype={"dataset": str, "site": str}, converters=EXACT)

    return table


def test_csv_is_the_table_to_the_last_digit(table):
    options = {"dispersion": "~ mined", "exposure": "sample", "cluster": "site", "ridge": None}
    flags = [x for name, value in options.items() if value for x in (f"--{name}", value)]
    expected = jc.fit("count ~ mined + cover", SALAMANDERS, **options).table(0.9)
    found = table("fit", "salamanders", "count ~ mined + cover", *flags, "--level", "0.9")
    pd.testing.assert_frame_equal(found, expected, check_exact=True, check_dtype=False)


def test_a_summary_at_another_level(run):
    text = run("fit", "salamanders", "count ~ 1", "--level", "0.5")
    low = jc.fit("count ~ 1", SALAMANDERS).table(0.5)["conf_low"][0]
    assert f"{low:.5f}" in text and "95%" not in text


def test_compare_by_group(run, table):
    command = ("compare", "salamanders", "count ~ 1", "--by", "spp", "--families", "poisson,nb2")
    expected = jc.compare("count ~ 1", SALAMANDERS, ["poisson", "nb2"], by="spp")
    assert table(*command)["aic"].tolist() == expected.table()["aic"].tolist()
    best = json.loads(run(*command, "--show", "best", "--format", "json"))
    assert {row["dataset"]: row["bic"] for row in best} == expected.best("bic").to_dict()
    assert run(*command) == expected.summary() + "\n"


@pytest.mark.parametrize("name", parser.FIT_TABLES)
def test_each_table_can_be_shown(table, name):
    fit = jc.fit("count ~ mined", SALAMANDERS, "poisson")
    expected = getattr(fit, name.replace("-", "_"))()
    found = table("fit", "salamanders", "count ~ mined", *POISSON, "--show", name)
    assert (list(found), len(found)) == (list(expected), len(expected))


def test_penalties_and_checkpoints(table):
    flags = ("--ridge", "5", "--ridge", "DOY=50", "--checkpoint", "done")
    found = table("fit", "salamanders", "count ~ cover + DOY", *POISSON, *flags)
    fit = jc.fit("count ~ cover + DOY", SALAMANDERS, "poisson", ridge={"cover": 5, "DOY": 50})
    assert found["estimate"].tolist() == fit.table()["estimate"].tolist()
    assert any(Path("done").iterdir())
    bounded = table("fit", "salamanders", "count ~ cover", *POISSON, "--bound", "cover=:0")
    np.testing.assert_allclose(bounded["estimate"], [np.log(SALAMANDERS["count"].mean()), 0])


def test_names_of_groups_keep_their_text(table):
    found = table("fit", "t.csv", "n ~ 1", "--by", "site", *POISSON)
    assert found["dataset"].tolist() == ["007", "7"]
    np.testing.assert_allclose(np.exp(found["estimate"]), [3, 0.5])


def test_a_field_sheet_gives_what_a_clean_file_gives(table):
    messy = "Relevé 2020\r\n\r\n Température  EAU ;NOMBRE;notes\r\n1,0;2;3\r\n2,0;4;4\r\n;;\r\n"
    Path("f.csv").write_bytes((messy + "1,0;1;?\r\n3,0;0;5\r\n").encode("cp1252"))
    found = table("fit", "f.csv", "nombre ~ température eau", *POISSON)
    assert (
        found["estimate"].tolist() == table("fit", "t.csv", "n ~ x", *POISSON)["estimate"].tolist()
    )


def test_a_factor_may_hold_numbers_and_words(table):
    Path("f.csv").write_text("kids,n\n1,2\n2,4\n2,2\n3+,1\n")
    for arguments in (["n ~ 0 + C(kids)"], ["n ~ 0 + kids", "--text", "kids"]):
        found = table("fit", "f.csv", *arguments, *POISSON)
        np.testing.assert_allclose(np.exp(found["estimate"]), [2, 3, 1])


@pytest.mark.parametrize("heading", ["frequency", "quadrats"])
def test_a_frequency_table_with_an_open_bin(table, heading):
    rows = (
        jc.datasets.macoma()[["count", "frequency"]].astype(str).replace({"count": {"12": "12+"}})
    )
    rows.to_csv("f.csv", index=False, header=["count", heading])
    fit = jc.fit(
        "count ~ 1", jc.datasets.macoma(), "poisson", weights="frequency", censored="censored"
    )
    for name in ("f.csv", "macoma"):
        stats = table("fit", name, "count ~ 1", *POISSON, "--show", "stats")
        assert (stats["nobs"][0], stats["loglik"][0]) == (40, fit.loglik)
    assert (
        table("fit", "f.csv", "count ~ 1", *POISSON, "--weights", "1", "--show", "stats").nobs[0]
        == 13
    )


def test_rows_of_observations_are_not_taken_for_frequencies(table):
    Path("f.csv").write_text("n,depth\n3,5\n12+,7\n3,9\n0,2\n")
    assert table("fit", "f.csv", "n ~ 1", *POISSON, "--show", "stats")["nobs"][0] == 4


def test_an_open_bin_adds_to_a_column_of_censoring(run, table):
    Path("f.csv").write_text("n,full\n3,0\n2+,0\n3,1\n0,0\n")
    fit = jc.fit(counts=[3, 2, 3, 0], censored=[0, 1, 1, 0], family="poisson")
    found = table("fit", "f.csv", "n ~ .", *POISSON, "--censored", "full", "--show", "stats")
    assert found["loglik"][0] == fit.loglik


def test_what_may_be_frequencies_gets_a_note(run):
    Path("f.csv").write_text("n,plots\n0,5\n1,7\n2,4\n3,1\n")
    assert "4 observations" in run("fit", "f.csv", "n ~ 1", *POISSON)
    assert "'plots' is not used" in run.err and "--weights" in run.err


def test_a_wide_table_with_samples_size_factors_and_tests(table):
    counts = np.random.default_rng(0).negative_binomial(5, 0.1, (6, 30))
    samples = pd.DataFrame({"id": list("abcdef"), "Group": list("xxxyyy")})
    samples[::-1].to_csv("samples.csv", index=False)
    pd.DataFrame(counts.T, columns=samples["id"]).rename("g{}".format).to_csv("genes.csv")
    command = ("fit", "genes.csv", "~ group", "--samples", "samples.csv", "--size-factors", "total")
    fits = jc.fit_many("~ Group", samples, counts=counts, exposure=jc.size_factors(counts))
    found = table(*command, "--test", "group", "--adjust", "holm").drop(columns="dataset")
    expected = fits.test("Group", adjust="holm")
    pd.testing.assert_frame_equal(
        found.select_dtypes(float), expected[list(found.select_dtypes(float))]
    )
    chosen = table(*command, "--datasets", "g0:g1")
    np.testing.assert_allclose(chosen["estimate"], fits.table()["estimate"][:6], rtol=1e-6)


def test_save_and_predict(run, table):
    run(
        "fit", "t.csv", "n ~ 1", "--by", "site", "--exposure", "x", *POISSON, "--save", "m.jaxcount"
    )
    Path("new.csv").write_text("SITE;X;who\n7;8;a\n007;0,5;b\n")
    found = table("predict", "m.jaxcount", "new.csv")
    assert found["who"].tolist() == ["a", "b"]
    np.testing.assert_allclose(found["estimate"], [2, 1])
    Path("new.csv").write_text("x\n4\n8\n")
    for flags in ([], ["--interval", "confidence"]):
        found = table("predict", "m.jaxcount", "new.csv", *flags)
        assert found["dataset"].tolist() == ["007", "007", "7", "7"]
        np.testing.assert_allclose(found["estimate"], [8, 16, 1, 2])
    zero = table("predict", "m.jaxcount", "t.csv", "--kind", "zero", "--exposure", "1")
    np.testing.assert_allclose(zero["estimate"], np.exp([-2, -2, -0.25, -0.25]))


def test_standard_input(run, monkeypatch):
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(b"n\n1\n5\n")))
    assert "1.0986" in run("fit", "-", "n ~ 1", *POISSON)


def test_json_is_strict(run):
    Path("f.csv").write_text("g,n\na,2\na,4\nb,0\nb,0\n")
    run("fit", "f.csv", "n ~ g", *POISSON, "-o", "out.json")
    rows = json.loads(Path("out.json").read_text(), parse_constant=pytest.fail)
    assert rows[0]["estimate"] == pytest.approx(np.log(3))
    assert (rows[1]["estimate"], rows[1]["std_error"]) == ("-Infinity", None)
    assert "separation" in run.err


def test_text_stays_text(run):
    names = ["=1+1", "@x", "-a", "a;=b", "-1", "\x1b[2J"]
    pd.DataFrame({"g": names * 2, "n": [1] * 6 + [0] * 6}).to_csv("f.csv", index=False)
    command = ("fit", "f.csv", "n ~ 1", "--by", "g", *POISSON)
    rows = list(csv.DictReader(io.StringIO(run(*command, "--format", "csv"))))
    assert [row["dataset"] for row in rows[:5]] == ["'=1+1", "'@x", "'-a", "a;'=b", "-1"]
    assert float(rows[0]["estimate"]) == pytest.approx(np.log(0.5))
    assert "\x1b" not in run(*command)


@pytest.mark.parametrize("option", ["--output", "--save", "--report"])
def test_no_output_lands_on_an_input(run, option):
    before = Path("t.csv").read_bytes()
    os.link("t.csv", "same.csv")
    for name in ("./t.csv", "same.csv"):
        run("fit", "t.csv", "n ~ x", option, name, code=1)
        assert "overwritten" in run.err and Path("t.csv").read_bytes() == before


@pytest.mark.parametrize(
    ("code", "arguments", "message"),
    [
        (1, ["fit", "absent.csv", "n ~ x"], "no file absent.csv"),
        (1, ["fit", "t.csv", "n ~ sites"], "Did you mean 'site'"),
        (1, ["fit", "t.csv", "n ~ x +"], "Cannot read the formula"),
        (1, ["fit", "t.csv", "n ~ log(x - 1)"], "in row 2,"),
        (1, ["fit", "t.csv", "n ~ x", "--cov", "cluster"], "needs --cluster,"),
        (1, ["fit", "t.csv", "n ~ x", "--samples", "t.csv"], "Leave the response out"),
        (1, ["fit", "t.csv", "n ~ x", "--test", "x"], "many datasets"),
        (1, ["fit", "t.csv", "n ~ x", "-o", "no/folder.csv"], "folder that exists"),
        (1, ["fit", ".", "~ x"], "10x folder"),
        (1, ["predict", "t.csv", "t.csv"], "not a saved jaxcount model"),
        (2, ["fit", "t.csv", "n"], "in quotes"),
        (2, ["fit", "t.csv", "n ~ x", "--family", "nb"], "not one of"),
        (2, [], "required"),
    ],
)
def test_a_mistake_gets_one_line(run, code, arguments, message):
    assert run(*arguments, code=code) == ""
    assert run.err.count("\n") == 1 and message in run.err


def test_exit_code_when_there_is_nothing_to_estimate(run):
    Path("f.csv").write_text("a,b\n0,1\n0,2\n")
    assert "no_information" in run("fit", "f.csv", "a ~ 1", *POISSON, code=3)
    assert "no_information" in run("fit", "f.csv", "~ 1", *POISSON)


def test_a_missing_extra_says_how_to_get_it(run, monkeypatch):
    monkeypatch.setitem(sys.modules, "matplotlib", None)
    assert run("fit", "t.csv", "n ~ x", "--report", "r.html", code=1) == ""
    assert 'pip install "/path/to/jaxcount[plot]"' in run.err


def test_the_help_lists_every_family():
    assert set(parser.FAMILIES) == set(FAMILIES)


def test_help_and_reading_files_do_not_import_jax():
    script = """import sys, jaxcount.cli
assert [jaxcount.cli.main(x) for x in (["fit", "--help"], ["fit"])] == [0, 2]
assert "numpy" not in sys.modules
import jaxcount.files
assert len(jaxcount.files.read_table("t.csv")) == 4 and "jax" not in sys.modules"""
    subprocess.run([sys.executable, "-c", script], check=True, capture_output=True)


@pytest.mark.skipif(sys.platform == "win32", reason="XDG_CACHE_HOME is not read there")
@pytest.mark.parametrize("usable", [True, False])
def test_the_process_runs_with_its_cache_or_without(tmp_path, usable):
    home = tmp_path / ("cache" if usable else "t.csv")
    command = [sys.executable, "-m", "jaxcount", "fit", "t.csv", "n ~ 1", *POISSON]
    environment = os.environ | {"XDG_CACHE_HOME": str(home)}
    done = subprocess.run(command, env=environment, capture_output=True, text=True, check=True)
    assert f"{np.log(7 / 4):.5f}" in done.stdout
    assert (
        any(home.glob("jaxcount/*")) == usable != ("without the compilation cache" in done.stderr)
    )
