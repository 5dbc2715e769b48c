"""Bootstrap refits of the bioChemists ZINB against pscl's fits. Needs R with pscl.

The target is 1,000 refits in the time of 30 pscl fits. Run it under `taskset -c 0` for one core.
"""

import argparse

import numpy as np
import pandas as pd
from harness import run_r, timed

import jaxcount as jc

TERMS = "fem + mar + kid5 + phd + ment"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--quick", action="store_true")
    refits, fits, repeats = (100, 3, 1) if parser.parse_args().quick else (1000, 30, 3)
    peer = run_r(
        f"""
        suppressMessages(library(pscl))
        refit <- function(rows) zeroinfl(art ~ {TERMS}, bioChemists[rows, ], dist = "negbin")
        loglik <- as.numeric(logLik(refit(1:915)))
        set.seed(0)
        seconds <- system.time(for (i in 1:{fits}) refit(sample(915, replace = TRUE)))[["elapsed"]]
        result <- list(seconds = seconds, loglik = loglik, data = as.list(bioChemists))
        """
    )
    fit = jc.fit(f"art ~ {TERMS}", pd.DataFrame(peer["data"]), "zinb", zero=f"~ {TERMS}")
    np.testing.assert_allclose(fit.loglik, peer["loglik"], atol=1e-3)
    timing, one_fit = timed(lambda: fit.bootstrap(refits), repeats), peer["seconds"] / fits
    print(f"jaxcount: {refits:,} refits in {timing.warm:.2f} s (first call {timing.first:.2f} s)")
    print(f"  of which gave every coefficient: at least {timing.result['replicates'].min():,}")
    print(f"pscl: {one_fit:.3f} s a fit, over {fits} resamples")
    print(f"1,000 refits take as long as {1000 / refits * timing.warm / one_fit:.1f} pscl fits")


if __name__ == "__main__":
    main()
