import json
import os
import zipfile
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from support import DATA

import jaxcount as jc
from jaxcount import storage
from jaxcount.families import FAMILIES

SALAMANDERS = jc.datasets.salamanders()


@pytest.fixture
def path(tmp_path):
    return tmp_path / "model.jaxcount"


def rewritten(path, change):
    with zipfile.ZipFile(path) as archive:
        entries = {name: archive.read(name) for name in archive.namelist()}
    description = json.loads(entries["jaxcount.json"])
    change(description)
    with zipfile.ZipFile(path, "w") as archive:
        for name, content in (entries | {"jaxcount.json": json.dumps(description)}).items():
            archive.writestr(name, content)
    return path


@pytest.mark.parametrize(
    ("function", "options"),
    [
        (jc.fit, {"family": "nb2", "dispersion": "~ mined", "cluster": "site"}),
        (jc.fit, {"family": "quasipoisson", "exposure": "sample"}),
        (jc.fit, {"family": "poisson", "ridge": 2.0}),
        (jc.fit_many, {"family": "poisson", "by": "spp"}),
    ],
)
def test_a_loaded_fit_is_the_saved_one(path, function, options):
    fit = function("count ~ bs(Wtemp, df=4) + C(mined, Sum) + scale(DOY)", SALAMANDERS, **options)
    fit.save(path)
    loaded, new = jc.load(path), SALAMANDERS[::37].assign(Wtemp=0.3)
    assert type(loaded) is type(fit) and loaded.summary() == fit.summary()
    pd.testing.assert_frame_equal(loaded.table(), fit.table(), check_exact=True)
    np.testing.assert_array_equal(loaded.predict(new), fit.predict(new))
    assert np.isfinite(loaded.predict(new)).all()


def test_a_sparse_batch(path):
    counts = sparse.csr_array([[1, 0], [3, 2], [2, 0]])
    jc.fit_many(counts=counts, family="poisson").save(path)
    np.testing.assert_allclose(jc.load(path).predict()[0], [2, 2 / 3])


def test_version_1_files_still_load():
    fit = jc.load(DATA / "version_1.jaxcount")
    # R: glm(Claims ~ District + splines::bs(log(Holders), df = 4), poisson, MASS::Insurance)
    assert fit.loglik == pytest.approx(-218.38416066, abs=1e-6)
    new = {"District": ["D2", "D4"], "Holders": [100, 1000]}
    np.testing.assert_allclose(fit.predict(new), [19.064706228, 126.615314713], rtol=1e-7)


def test_a_formula_outside_the_allowlist_needs_trust(path):
    jc.fit("count ~ np.cumsum(DOY)", SALAMANDERS, "poisson").save(path)
    with pytest.raises(ValueError, match="trusted=True"):
        jc.load(path)
    assert jc.load(path, trusted=True).n_params == 2


def test_loading_runs_no_code_from_the_file(path, tmp_path):
    jc.fit("count ~ DOY", SALAMANDERS, "poisson").save(path)
    formula = f"~ np.save({str(tmp_path / 'ran.npy')!r}, DOY)"
    rewritten(path, lambda saved: saved["problem"]["parts"]["count"].update(formula=formula))
    with pytest.raises(ValueError, match="allowlist"):
        jc.load(path)
    assert not (tmp_path / "ran.npy").exists()


def test_damaged_and_newer_files(path):
    fit = jc.fit(counts=[0, 3, 1], family="poisson")
    fit.save(path)
    whole = path.read_bytes()
    for size in range(0, len(whole), 97):
        path.write_bytes(whole[:size])
        with pytest.raises(ValueError, match="truncated or damaged"):
            jc.load(path)
    path.write_bytes(whole.replace(fit.model.estimates.coefficients.tobytes(), b"12345678"))
    with pytest.raises(ValueError, match="truncated or damaged"):
        jc.load(path)
    path.write_bytes(whole)
    with pytest.raises(ValueError, match="newer jaxcount"):
        jc.load(rewritten(path, lambda saved: saved.update(version=storage.VERSION + 1)))


def test_a_failed_save_leaves_the_old_file(path, monkeypatch):
    def full_disk(_):
        raise OSError("No space left on device")

    path.write_text("old")
    monkeypatch.setattr(os, "fsync", full_disk)
    with pytest.raises(OSError, match="No space"):
        jc.fit(counts=[0, 3, 1], family="poisson").save(path)
    assert path.read_text() == "old" and list(path.parent.iterdir()) == [path]


@pytest.mark.parametrize("name", ["mine", "poisson"])
def test_a_family_of_ones_own_is_given_again(path, name):
    family = replace(FAMILIES["poisson"], name=name)
    model = replace(jc.fit(counts=[0, 3, 1], family="poisson").model, family=family)
    storage.write_model(model, path)
    with pytest.raises(ValueError, match="family of your own"):
        storage.read_model(path)
    with pytest.raises(ValueError, match="Give the one that was fitted"):
        storage.read_model(path, family=FAMILIES["nb2"])
    assert storage.read_model(path, family=family).family is family
