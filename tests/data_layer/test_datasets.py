import pandas as pd
import pytest
from support import REFERENCE, needs_reference

from jaxcount import datasets


def test_each_table_has_its_published_size_and_credit():
    frames = {name: datasets.load(name) for name in datasets.NAMES}
    sizes = {"insurance": 64, "macoma": 13, "quine": 146, "salamanders": 644, "titanic": 12}
    assert {name: len(frame) for name, frame in frames.items()} == sizes
    assert all(frame.attrs["credit"] and frame.attrs["licence"] for frame in frames.values())
    with pytest.raises(ValueError, match="Did you mean 'quine'"):
        datasets.load("quin")


def test_macoma():
    published, reconstructed = datasets.macoma(), datasets.macoma(tail="reconstructed")
    assert published.frequency.sum() == reconstructed.frequency.sum() == 40
    assert published[published.censored].to_numpy().tolist() == [[12, 11, True]]
    assert list(reconstructed.published) == list(reconstructed["count"] < 12)
    assert "not published data" in reconstructed.attrs["credit"]


@needs_reference
@pytest.mark.parametrize("name", ["insurance", "quine", "salamanders", "titanic"])
def test_tables_equal_their_sources(name):
    expected = pd.read_csv(REFERENCE / "real" / f"{name}.csv")
    pd.testing.assert_frame_equal(getattr(datasets, name)(), expected)
