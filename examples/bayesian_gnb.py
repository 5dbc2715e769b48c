"""A GNB regression under NumPyro's NUTS. It needs the extra `jaxcount[numpyro]`."""

import jax
import jax.numpy as jnp
import numpyro
from numpyro.distributions import Normal
from numpyro.infer import MCMC, NUTS, init_to_feasible

from jaxcount.distributions import GNB
from jaxcount.numpyro import Counts

TRUTH = {"log_lambda0": 0.0, "log_lambda1": 1.0, "slope": 0.5, "log_a": -0.5}


def counts_given(x, log_lambda0, log_lambda1, slope, log_a):
    return GNB(log_lambda0=log_lambda0, log_lambda1=log_lambda1 + slope * x, log_a=log_a)


def model(x, y=None):
    parameters = {name: numpyro.sample(name, Normal(0, 1)) for name in TRUTH}
    with numpyro.plate("rows", len(x)):
        numpyro.sample("y", Counts(counts_given(x, **parameters)), obs=y)


def main(rows=400, draws=500):
    data_key, chain_key = jax.random.split(jax.random.key(0))
    x = jnp.linspace(-2, 2, rows)
    y = counts_given(x, **TRUTH).sample(data_key, (rows,))
    kernel = NUTS(model, init_strategy=init_to_feasible)
    mcmc = MCMC(kernel, num_warmup=draws, num_samples=draws, progress_bar=False)
    mcmc.run(chain_key, x, y)
    for name, sample in mcmc.get_samples().items():
        print(f"{name:12} {sample.mean():6.2f} +- {sample.std():.2f}, truth {TRUTH[name]}")
    return mcmc.get_samples()


if __name__ == "__main__":
    main()
