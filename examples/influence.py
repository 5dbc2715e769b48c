"""Each observation's influence on a slope, from one gradient with respect to the weights."""

import jax
import numpy as np

from jaxcount.core import mle


def main(rows=500, family="nb2"):
    random = np.random.default_rng(0)
    x = np.c_[np.ones(rows), random.normal(size=rows)]
    y = random.negative_binomial(5, 5 / (5 + np.exp(x @ [1.0, 0.4])))
    x[7, 1], y[7] = -1.5, 15  # far above its mean of 1.5

    @jax.jit
    @jax.value_and_grad
    def slope(weights):
        return mle(family, y, x, weights=weights).coef["count"][1]

    estimate, influence = slope(np.ones(rows))
    worst = int(np.abs(influence).argmax())
    predicted = estimate - influence[worst]
    refitted, _ = slope(np.where(np.arange(rows) == worst, 0.0, 1.0))
    print(f"slope {estimate:.4f}; without row {worst}: {refitted:.4f}, predicted {predicted:.4f}")
    return worst, float(predicted - estimate), float(refitted - estimate)


if __name__ == "__main__":
    main()
