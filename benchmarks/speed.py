"""jaxcount against its peers, through the public interfaces, standard errors included.

Each workload runs in a fresh process on one core, then on two. `ratio` is the peer's warm time
over ours, and `loglik` the least that our log-likelihood exceeds the peer's by on any dataset.
"""

import argparse
import json

import pandas as pd
from harness import run_pinned
from workloads import WORKLOADS


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("workloads", nargs="*", help=f"any of: {', '.join(WORKLOADS)}")
    parser.add_argument("--cores", type=int, nargs="+", default=[1, 2])
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--size", type=float, default=1.0, help="a multiple of the usual size")
    parser.add_argument("--quick", action="store_const", dest="size", const=0.05)
    parser.add_argument("--child", action="store_true", help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    if arguments.child:
        print(json.dumps(WORKLOADS[arguments.workloads[0]](arguments.seed, arguments.size)))
        return
    rows = []
    for name in arguments.workloads or WORKLOADS:
        for cores in arguments.cores:
            options = ["--child", f"--seed={arguments.seed}", f"--size={arguments.size}"]
            output = run_pinned([__file__, name, *options], cores)
            rows.append({"workload": name, "cores": cores, **json.loads(output.splitlines()[-1])})
    print(pd.DataFrame(rows).to_string(index=False, float_format="{:.3g}".format, na_rep=""))


if __name__ == "__main__":
    main()
