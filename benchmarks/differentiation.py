"""The cost of a gradient through a batch of fits, over that of the fits alone.

With --accuracy it prints, for each family, the error of the implicit derivatives against finite
differences and that of float32 against float64.
"""

import argparse

import jax
import jax.numpy as jnp
import numpy as np
from harness import timed

import jaxcount as jc
from jaxcount.core import Status, mle
from jaxcount.families import FAMILIES, get_family

TYPICAL = {"count": 1.2, "zero": -1.0, "dispersion": -0.7}


def simulate(name: str, datasets: int, rows: int, columns: int) -> tuple[np.ndarray, np.ndarray]:
    random, family = np.random.default_rng(0), get_family(name)
    design = np.c_[np.ones(rows), random.normal(size=(rows, columns - 1))]
    slopes = random.normal(0, 0.2, (datasets, columns - 1)) @ design[:, 1:].T
    typical = TYPICAL | ({"zero": 0.6, "dispersion": 0.5} if name == "faddy" else {})
    at = [typical[part] + slopes * (part == "count") for part in family.parts]
    counts = family.distribution(*map(jnp.asarray, at)).sample(jax.random.key(0), slopes.shape)
    return np.asarray(counts), design


def compare_costs(name: str, datasets: int, rows: int, repeats: int) -> None:
    counts, design = simulate(name, datasets, rows, 5)
    inputs = jax.device_put({"design": design, "offset": np.zeros(rows), "weights": np.ones(rows)})

    def fits(inputs: dict, counts: jax.Array) -> jc.core.MLE:
        return jax.vmap(lambda y: mle(name, y, **inputs))(counts)

    def seconds(function: object) -> float:
        compiled, on_device = jax.jit(function), jnp.asarray(counts)
        return timed(lambda: jax.block_until_ready(compiled(inputs, on_device)), repeats).warm

    losses = {
        "coef": lambda fit: (fit.coef["count"] ** 2).sum(),
        "coef, std_error, loglik": lambda fit: (
            (fit.coef["count"] / fit.std_error["count"]).sum() + fit.loglik.sum()
        ),
    }
    for label, loss in losses.items():

        def objective(inputs: dict, counts: jax.Array, loss=loss) -> jax.Array:
            return loss(fits(inputs, counts))

        plain, with_gradient = seconds(objective), seconds(jax.value_and_grad(objective))
        print(
            f"{name:8} {datasets} x {rows} rows, loss of {label:24} "
            f"{1e3 * plain / datasets:6.3f} ms a fit, gradient {with_gradient / plain:.2f}x"
        )


def compare_accuracy(name: str, datasets: int, rows: int) -> None:
    counts, design = simulate(name, datasets, rows, 3)
    exact = jc.fit_many(counts=counts.T, design=design, family=name).model
    with jax.enable_x64(False):
        single = jax.jit(jax.vmap(lambda y: mle(name, y, design)))(counts)
    ok = exact.estimates.status == Status.OK
    parts = exact.family.parts
    coef, std_error = (np.hstack([x[part] for part in parts])[ok] for x in single[:2])
    errors = {
        "coef/se": np.abs(coef - exact.estimate[ok]) / exact.std_error[ok],
        "se": np.abs(std_error / exact.std_error[ok] - 1),
        "loglik": np.abs(np.asarray(single.loglik) / exact.loglik - 1)[ok],
    }
    same = (np.asarray(single.status) == exact.estimates.status).sum()

    random = np.random.default_rng(1)
    moves = random.normal(size=design.shape), *random.normal(size=(2, rows))

    def along(t: jax.Array) -> jax.Array:
        changed = {"design": design + t * moves[0], "offset": t * moves[1]}
        fit = mle(name, counts[ok][0], **changed, weights=1 + t * moves[2], ridge=1 + t)
        values = [*fit.coef.values(), *fit.std_error.values(), jnp.nan_to_num(fit.loglik)[None]]
        return jnp.concatenate(values)

    with_slope = jax.jit(lambda t: jax.jvp(along, (t,), (1.0,)))
    difference = (with_slope(1e-5)[0] - with_slope(-1e-5)[0]) / 2e-5
    slope_error = np.max(np.abs(with_slope(0.0)[1] - difference) / (np.abs(difference) + 1e-2))
    print(
        f"{name:18} derivatives {slope_error:.0e}; float32: same status {same}/{datasets}, worst",
        *(f"{label} {error.max():.0e}" for label, error in errors.items()),
        flush=True,
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("families", nargs="*")
    parser.add_argument("--quick", action="store_true")
    parser.add_argument("--accuracy", action="store_true")
    options = parser.parse_args()
    jax.config.update("jax_enable_x64", True)
    usual = FAMILIES if options.accuracy else ["poisson", "nb2", "zinb"]
    for family in options.families or (["poisson"] if options.quick else usual):
        if options.accuracy:
            compare_accuracy(family, *((4, 100) if options.quick else (20, 500)))
        else:
            compare_costs(family, *((8, 100, 1) if options.quick else (128, 1000, 7)))
