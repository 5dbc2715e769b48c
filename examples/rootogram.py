"""Hanging rootograms of two models of the salamander counts: the README's plot.

Usage: python examples/rootogram.py [IMAGE]
"""

import sys

import matplotlib.pyplot as plt

import jaxcount as jc


def main(path: str = "rootogram.png") -> None:
    comparison = jc.compare("count ~ spp + mined", jc.datasets.salamanders(), ["poisson", "nb2"])
    figure, axes = plt.subplots(1, 2, figsize=(9, 3.2), sharey=True, layout="constrained")
    for ax, family, title in zip(axes, comparison, ("Poisson", "Negative binomial"), strict=True):
        fit = comparison[family]
        jc.plots.rootogram(fit, ax=ax)
        ax.set(title=f"{title}: AIC {fit.aic:,.0f}", xlabel="salamanders seen on a visit")
        ax.label_outer()
    figure.savefig(path, dpi=130, metadata={"Software": None})
    print(f"Wrote {path}")


if __name__ == "__main__":
    main(*sys.argv[1:])
