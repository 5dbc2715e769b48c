"""Tune a ridge penalty by the gradient of held-out likelihood through the fit."""

import jax
import jax.numpy as jnp
import numpy as np
import optax

from jaxcount.core import mle
from jaxcount.distributions import Poisson


def main(rows=100, columns=30, steps=80):
    random = np.random.default_rng(0)
    x = np.c_[np.ones(5 * rows), random.normal(size=(5 * rows, columns))]
    y = random.poisson(np.exp(x @ np.r_[0.5, random.normal(0, 0.1, columns)]))

    @jax.jit
    @jax.value_and_grad
    def held_out_loss(log_ridge):
        fit = mle("poisson", y[:rows], x[:rows], ridge=jnp.exp(log_ridge))
        return -Poisson(log_mu=x[rows:] @ fit.working_coef["count"]).log_prob(y[rows:]).mean()

    optimiser = optax.adam(optax.cosine_decay_schedule(0.4, steps), b1=0.5)
    log_ridge = jnp.zeros(())
    state, (first, _) = optimiser.init(log_ridge), held_out_loss(log_ridge)
    for _ in range(steps):
        loss, slope = held_out_loss(log_ridge)
        update, state = optimiser.update(slope, state)
        log_ridge += update

    # The slopes were drawn with variance 0.01, so a ridge near 100 should do best.
    print(f"ridge 1: loss {first:.4f}; ridge {jnp.exp(log_ridge):.0f}: loss {loss:.4f}")
    return float(jnp.exp(log_ridge)), float(first), float(loss)


if __name__ == "__main__":
    main()
