"""Each status as a sentence that a scientist can act on."""

import warnings
from collections.abc import Sequence

import numpy as np

from jaxcount.core.status import STATUS_NAMES, Status
from jaxcount.inference.model import Model

_MOST_NAMED = 8

MEANINGS = {
    "ok": "The fit reached its maximum.",
    "boundary": "A dispersion or inflation parameter is at its limit, so the estimates and "
    "standard errors are those of the simpler model there.",
    "separation": "Some coefficients are infinite or undetermined, usually because a group has "
    "only zeros, no zeros, or no count above 1. The other estimates and their standard errors are "
    "valid. Merge or drop that group, or simplify that part's formula.",
    "no_information": "There is nothing to estimate from: every count is zero, there are fewer "
    "observations than parameters, or all are in one cluster. Pool datasets or use fewer terms.",
    "not_converged": "No maximum was reached, so do not use these estimates. Try fewer terms or a "
    "simpler family.",
}


class FitWarning(UserWarning):
    """Some fit ended in `separation`, `no_information` or `not_converged`."""


def explain(model: Model, dataset: int = 0) -> str:
    """What a dataset's status means, with the terms concerned."""
    status, estimates = model.estimates.status[dataset], model.estimates
    limit, aliased = estimates.limit[dataset], estimates.aliased[dataset]
    sentences = [MEANINGS[STATUS_NAMES[status]]]
    if status != Status.NO_INFORMATION:
        sentences += _limits_reached(model, dataset)
        for lead, chosen in (
            ("At minus infinity", limit == -np.inf),
            ("At plus infinity", limit == np.inf),
            ("Undetermined", np.isnan(limit) & ~aliased),
            ("Left out, as the earlier columns already hold them (aliased)", aliased),
        ):
            terms = [f"{term} ({part} part)" for part, term in np.array(model.labels)[chosen]]
            sentences += [f"{lead}: {_listed(terms)}."] if terms else []
    return " ".join(sentences)


def _limits_reached(model: Model, dataset: int) -> list[str]:
    """Such as "alpha = 0.", for the first natural parameter of each part that is one infinity."""
    sentences = []
    for part in model.family.parts[1:]:
        if model.problem.terms[part] == ("Intercept",):
            limit = model.estimates.limit[dataset, model.labels.index((part, "Intercept"))]
            own = [each for each in model.family.parameters if set(each.multiples) == {part}]
            if own and np.isinf(limit):
                top = "1" if own[0].transform == "expit" else "infinity"
                value = top if limit * own[0].multiples[part] > 0 else "0"
                sentences.append(f"Here {own[0].name} = {value}.")
    return sentences


def _listed(names: Sequence[object]) -> str:
    more = f" and {len(names) - _MOST_NAMED:,} more" if len(names) > _MOST_NAMED else ""
    return ", ".join(map(str, names[:_MOST_NAMED])) + more


def warn_of_trouble(models: Sequence[Model]) -> None:
    """One warning for all the fits that need a look. A boundary is an ordinary result."""
    lines = []
    for model in models:
        codes, name = model.estimates.status, model.family.name
        for status in (Status.SEPARATION, Status.NO_INFORMATION, Status.NOT_CONVERGED):
            names, word = model.problem.names[codes == status], STATUS_NAMES[status]
            if len(names) and model.problem.many:
                lines.append(
                    f"{name}: {word} in {len(names):,} of {len(model):,} ({_listed(names)})."
                )
            elif len(names):
                lines.append(f"{name}: {word}. {explain(model)}")
    if lines:
        advice = " The `message` of each fit says what to do." if models[0].problem.many else ""
        warnings.warn(" ".join(lines) + advice, FitWarning, stacklevel=3)
