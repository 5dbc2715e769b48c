"""The NB2 log-probability with its gradient against NumPyro's: speed, and error at size 1e8."""

import jax
import mpmath
import numpy as np
from harness import timed
from numpyro.distributions import NegativeBinomial2

from jaxcount.distributions import NB2

LIBRARIES = {
    "jaxcount": lambda mean, size: NB2(mean, 1 / size),
    "NumPyro": NegativeBinomial2,
}


def seconds(distribution, mean, size, counts):
    def total(mean, size, counts):
        return distribution(mean, size).log_prob(counts).sum()

    compiled, inputs = (
        jax.jit(jax.value_and_grad(total, (0, 1))),
        jax.device_put((mean, size, counts)),
    )
    return timed(lambda: jax.block_until_ready(compiled(*inputs)), 15).warm


def exact(n, mean, size):
    with mpmath.workdps(50):
        size = mpmath.mpf(size)
        ways = mpmath.binomial(n + size - 1, n)
        return float(
            mpmath.log(ways * (size / (size + mean)) ** size * (mean / (size + mean)) ** n)
        )


def main():
    jax.config.update("jax_enable_x64", True)
    random = np.random.default_rng(0)
    for rows in (10_000, 1_000_000):
        mean = random.lognormal(1.5, 1, rows)
        counts = random.negative_binomial(2, 2 / (2 + mean)).astype(float)
        for label, size in (("one size", 2.0), ("a size a row", random.lognormal(1, 1, rows))):
            ours, theirs = (seconds(each, mean, size, counts) for each in LIBRARIES.values())
            print(f"{rows:,} rows, {label}: {theirs / ours:.1f}x NumPyro's speed")
    counts = np.arange(30)
    wanted = [exact(int(n), 5, 10**8) for n in counts]
    for name, distribution in LIBRARIES.items():
        error = np.abs(distribution(5.0, 1e8).log_prob(counts) - np.array(wanted)).max()
        print(f"{name}: largest error at size 1e8 is {error:.0e}")


if __name__ == "__main__":
    main()
