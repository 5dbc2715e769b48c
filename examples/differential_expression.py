"""Find the genes that a treatment changes, from three samples a group.

The counts are simulated, so the discoveries can be checked against the truth.
"""

import numpy as np
import pandas as pd

import jaxcount as jc
from jaxcount.inference.screening import dispersion_table

GENES, CHANGED = 4000, 400

rng = np.random.default_rng(1)
samples = pd.DataFrame({"group": ["control"] * 3 + ["treated"] * 3})
baseline = rng.lognormal(4.5, 1.2, GENES)
alpha = (0.05 + 2 / baseline) * rng.lognormal(0, 0.5, GENES)
changed = np.arange(GENES) < CHANGED
effect = np.outer(samples.group == "treated", changed * rng.choice([-1.4, 1.4], GENES))
mean = rng.uniform(0.6, 1.6, (6, 1)) * baseline * np.exp(effect)
counts = pd.DataFrame(rng.negative_binomial(1 / alpha, 1 / (1 + alpha * mean))).add_prefix("gene")

depth = jc.size_factors(counts, "median_ratio")
fits = jc.fit_many("~ group", samples, counts=counts, exposure=depth, family="nb2")

results = fits.test("group")
results["log2_fold_change"] = results.estimate / np.log(2)
print(results.nsmallest(5, "p_value")[["dataset", "mean", "log2_fold_change", "q_value"]])

print("\nMaximum likelihood understates the dispersion. Median ratio to the truth:")
estimates = dispersion_table(fits.model)[["ml", "cox_reid", "trend", "shrunk"]]
print(estimates.div(alpha, axis=0).median().round(2).to_string())

print("\nSo the plain likelihood-ratio test invents discoveries. At q < 0.05:")
for name, table in (("default F test", results), ("plain LR", fits.test("group", method="lr"))):
    found = table.q_value < 0.05
    print(f"{name}: {found.sum()} genes, of which {(found & ~changed).sum()} are false")
