"""Counts of a bivalve in 40 samples: the analysis of Salasar, Leite and Louzada-Neto (2010)."""

import jax
import numpy as np

import jaxcount as jc
from jaxcount.distributions import GNB


def show(title, table):
    print(f"\n{title}\n{table.round(4).to_string(index=False)}")


# The paper's estimates (its Table 1) give its expected frequencies (its Table 2).
l0, la, lb = 0.4007, -0.8068, 3.3058
printed = [8.99, 1.26, 1.37, 1.50, 1.62, 1.75, 1.86, 1.96, 2.03, 2.06, 2.04, 1.98, 11.57]
with jax.enable_x64():
    gnb = GNB(lambda0=np.exp(l0), lambda1=np.exp(la + lb), a=np.exp(la))
    below = 40 * np.exp(gnb.log_prob(np.arange(12)))
expected = np.append(below, 40 - below.sum())
print("Expected frequencies of 0, ..., 11 and 12 or more:", expected.round(2))
print(f"They are within {np.abs(expected - printed).max():.3f} of the paper's.")

# The 11 counts of 12 or more were never published. These stand-ins are not real data: they are the
# counts that come nearest to the paper's Poisson, NB, ZIP and ZINB figures.
print("\nWITH A RECONSTRUCTED TAIL\n")
comparison = jc.compare("count ~ 1", jc.datasets.macoma("reconstructed"), weights="frequency")
print(comparison.summary())
show("The GNB", comparison["gnb"].parameters())
frequencies = comparison.frequencies(max_count=12)
by_family = frequencies.pivot(index=["count", "observed"], columns="family", values="expected")
show("Frequencies (12 stands for 12 or more)", by_family[comparison.families].reset_index())
test = comparison["gnb"].lr_test(comparison["nb2"])
print(f"\nGNB against NB: p = {test['p_value'][0]:.1e}")

print("\nWITH THE PUBLISHED DATA ALONE, WHERE THAT BIN IS CENSORED\n")
comparison = jc.compare("count ~ 1", jc.datasets.macoma(), weights="frequency", censored="censored")
print(comparison.summary())
print(f"\nThe GNB: {comparison['gnb'].message}")
