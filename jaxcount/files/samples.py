"""A table of observations, paired with the rows of a count matrix."""

from collections.abc import Mapping
from typing import NamedTuple, Unpack

import pandas as pd

from jaxcount.files.columns import Kind
from jaxcount.files.notes import note
from jaxcount.files.table import Dialect, FilePath, Source, open_table


class Samples(NamedTuple):
    title: str
    frame: pd.DataFrame
    keys: Mapping[str, pd.Index]  # the columns that could identify a row, as they are written

    def best_key(self, labels: pd.Index) -> tuple[pd.Index, int]:
        """The column that holds the most of these labels, and how many that is."""
        found = [(key, int(labels.isin(key).sum())) for key in self.keys.values()]
        return max(found, key=lambda pair: pair[1], default=(labels[:0], 0))


def open_samples(samples: FilePath | pd.DataFrame, **dialect: Unpack[Dialect]) -> Samples:
    if not isinstance(samples, pd.DataFrame):
        source = open_table(samples, **shared_dialect(dialect))
        return read_samples(source, dict.fromkeys(filter(None, source.names), "value"))
    keys = {str(name): pd.Index(column.astype(str)) for name, column in samples.items()}
    if not isinstance(samples.index, pd.RangeIndex):
        keys = {"": samples.index.astype(str)} | keys
    return Samples("samples=", samples, keys)


def shared_dialect(dialect: Dialect) -> Dialect:
    """What holds for a second file too. Its layout is found afresh."""
    return {name: dialect.get(name) for name in ("decimal", "encoding", "na")}  # type: ignore[return-value]


def read_samples(source: Source, kinds: Mapping[str, Kind]) -> Samples:
    keys = {name: pd.Index(source.column(i, "text")) for i, name in enumerate(source.names)}
    return Samples(source.title, source.frame(kinds), keys)


def pair(obs: pd.DataFrame, samples: Samples, title: str) -> pd.DataFrame:
    """`obs` with the samples' columns. Its index holds text labels, or else row numbers."""
    labelled = obs.index.dtype.kind != "i"
    labels = obs.index.astype(str)
    key, found = samples.best_key(labels) if labelled else (labels[:0], 0)
    if found:
        if found < len(labels):
            raise ValueError(
                f"{samples.title} has no row for {labels[~labels.isin(key)][0]!r} of {title} "
                f"({len(labels) - found:,} are absent). Add a row for each, spelt alike."
            )
        wanted = key.isin(labels)
        if not key[wanted].is_unique:
            twice = key[wanted][key[wanted].duplicated()][0]
            raise ValueError(f"{samples.title} has several rows for {twice!r}. Keep one.")
        frame = samples.frame[wanted].iloc[key[wanted].get_indexer(labels)]
    elif len(samples.frame) == len(obs):
        frame = samples.frame
        if labelled:
            note(
                f"No column of {samples.title} holds the labels of {title}, such as "
                f"{labels[0]!r}, so their rows are paired in order."
            )
    else:
        raise ValueError(
            f"{samples.title} has {len(samples.frame):,} rows, but {title} has {len(obs):,} "
            "observations. Give one row for each, with its label."
        )
    kept = obs.drop(columns=frame.columns, errors="ignore")
    return pd.concat([kept, frame.set_axis(obs.index)], axis=1)
