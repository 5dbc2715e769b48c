"""How far the NB2 batch is from what its arithmetic alone takes. Run it under `taskset -c 0`.

A pass needs, for each row, an exponential, a logarithm and a division, and products with 5 columns
for the predictor, 10 for the gradient and the mixed derivatives, and 15 for the Hessian. Each is
timed here on data that stay in cache.
"""

import jax
import jax.numpy as jnp
import numpy as np
from harness import timed
from workloads import simulate

import jaxcount as jc
from jaxcount.special.elementary import log

ROWS, COLUMNS, DATASETS = 1000, 5, 2000
AT_ONCE, REPEATS = 32, 2000


def elementwise_seconds(function):
    def repeated(x):
        return jax.lax.fori_loop(0, REPEATS, lambda _, x: function(x), x)

    with jax.enable_x64():
        compiled = jax.jit(repeated, compiler_options={"xla_cpu_prefer_vector_width": 512})
        x = jnp.linspace(0.5, 1, 4 * ROWS)
        return timed(lambda: compiled(x).block_until_ready()).warm / (REPEATS * len(x))


def product_seconds():
    design, squares = np.ones((ROWS, COLUMNS)), np.ones((ROWS, COLUMNS * (COLUMNS + 1) // 2))
    coefficients, rows = np.ones((AT_ONCE, COLUMNS)), np.ones((AT_ONCE, ROWS))

    def products():
        return coefficients @ design.T, rows @ design, rows @ design, rows @ squares

    return timed(products, 500).warm / rows.size


def main():
    counts, design, _ = simulate(0, ROWS, COLUMNS, DATASETS)
    timing = timed(lambda: jc.fit_many(counts=counts, design=design))
    passes = timing.result.model.estimates.passes.mean()
    costs = {
        "exp": elementwise_seconds(lambda x: jnp.exp(-x)),
        "log": elementwise_seconds(lambda x: log(x + 2)),
        "division": elementwise_seconds(lambda x: 1 / (x + 2)),
        "products": product_seconds(),
    }
    limit = passes * counts.size * sum(costs.values())
    print("ns a row:", ", ".join(f"{name} {1e9 * cost:.2f}" for name, cost in costs.items()))
    print(f"{passes:.2f} passes; the batch takes {timing.warm / limit:.1f}x their arithmetic")


if __name__ == "__main__":
    main()
