"""How a factor's levels become columns, for datasets that may each lack some levels."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from jaxcount.data.columns import match_levels

Coder = Callable[[np.ndarray], np.ndarray]  # codes (B, R) -> columns (B, R, k)


def read_contrasts(given: Any, label: str) -> Any:
    """The second argument of `C()` as one of formulaic's contrasts."""
    from formulaic.transforms.contrasts import Contrasts, CustomContrasts, TreatmentContrasts

    if given is None:
        return TreatmentContrasts()
    if np.isscalar(given):
        raise ValueError(f"In {label}, choose the reference level with Treatment({given!r}).")
    given = given() if isinstance(given, type) else given
    return given if isinstance(given, Contrasts) else CustomContrasts(given)


def _chosen_base(contrasts: Any) -> Any:
    from formulaic.utils.sentinels import UNSET

    base = getattr(contrasts, "base", UNSET)
    return None if base is UNSET else base


def reference_level(contrasts: Any, levels: pd.Index, label: str) -> int:
    """The position of the level that treatment coding leaves out; 0 under other contrasts."""
    base = _chosen_base(contrasts)
    if base is None:
        return len(levels) - 1 if type(contrasts).__name__ == "SASContrasts" else 0
    position = int(match_levels(pd.Index([base]), levels)[0])
    if position < 0:
        raise ValueError(
            f"The reference level {base!r} of {label} is not in the data. "
            f"Use one of: {', '.join(map(repr, levels[:12].tolist()))}."
        )
    return position


def _is_treatment(contrasts: Any) -> bool:
    return type(contrasts).__name__ == "TreatmentContrasts"


def column_names(contrasts: Any, levels: pd.Index, label: str, reduced: bool) -> list[str]:
    reference = reference_level(contrasts, levels, label)
    fields = levels.tolist()
    if type(contrasts).__name__ == "CustomContrasts":
        shape = len(fields), len(fields) - reduced
        if contrasts.contrasts.shape != shape:
            raise ValueError(
                f"The contrast matrix of {label} has shape {contrasts.contrasts.shape}. "
                f"Give {shape}: a row for each level, and a column for each coefficient."
            )
    if reduced and len(fields) == 1:
        return []
    if _chosen_base(contrasts) is not None:
        contrasts = replace(contrasts, base=fields[reference])
    template = contrasts.get_factor_format(fields, reduced_rank=reduced)
    names = contrasts.get_coding_column_names(fields, reduced_rank=reduced)
    return [template.format(name=label, field=field) for field in names]


def coder(
    contrasts: Any, levels: pd.Index, label: str, reduced: bool, present: np.ndarray | None
) -> Coder:
    """Code each dataset as it would be coded alone, given its `present` levels (B, levels).

    The columns that it would not have are zero.
    """
    if _is_treatment(contrasts):
        shown = np.arange(len(levels))
        if reduced:
            reference = reference_level(contrasts, levels, label)
            shown = np.delete(shown, reference)
            if present is not None:
                own = np.where(present[:, reference], reference, present.argmax(axis=1))
                shown = np.where(shown == own[:, None, None], len(levels), shown)
        return lambda codes: codes[..., None] == shown
    whole = _coding(contrasts, levels, reduced)
    if present is None or type(contrasts).__name__ == "CustomContrasts":
        matrix = whole.to_numpy(np.float64)
        return lambda codes: matrix[codes]
    patterns, pattern = np.unique(present, axis=0, return_inverse=True)
    matrices = np.stack(
        [
            _coding(contrasts, levels[has], reduced)
            .reindex(index=whole.index, columns=whole.columns, fill_value=0.0)
            .to_numpy(np.float64)
            for has in patterns
        ]
    )
    return lambda codes: matrices[pattern.reshape(-1, 1), codes]


def _coding(contrasts: Any, levels: pd.Index, reduced: bool) -> pd.DataFrame:
    fields = levels.tolist()
    if len(fields) <= reduced:
        return pd.DataFrame(index=fields)
    if (base := _chosen_base(contrasts)) is not None and base not in fields:
        contrasts = type(contrasts)()
    return contrasts.get_coding_matrix(fields, reduced_rank=reduced)
