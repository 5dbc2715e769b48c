"""Small published tables, as pandas frames.

Each licence is the one stated by the package that the table was taken from, not jaxcount's own.
The original collectors' terms were not checked. `frame.attrs` holds the credit and the licence.
"""

from importlib.resources import files

import pandas as pd

from jaxcount.data.table import suggest

_MACOMA = "Faddy (1997), as tabulated by Salasar, Leite and Louzada-Neto (2010), Table 2"
_CREDITS = {
    "insurance": ("Baxter, Coutts and Ross (1980); from MASS 7.3-58.2", "GPL-2 or GPL-3"),
    "macoma": (_MACOMA, "none stated; frequencies from a published table"),
    "quine": ("S. Quine; Aitkin (1978), JRSS A 141; from MASS 7.3-58.2", "GPL-2 or GPL-3"),
    "salamanders": (
        "Price, Muncy, Bonner, Drayer and Barton (2016), J. Applied Ecology 53, "
        "doi:10.5061/dryad.5m8f6; from glmmTMB 1.1.5",
        "AGPL-3",
    ),
    "titanic": (
        "British Board of Trade inquiry; Dawson (1995), J. Statistics Education 3; "
        "from R's datasets package, grouped as in Hilbe (2007)",
        "part of R 4.2.2",
    ),
}
NAMES = tuple(_CREDITS)


def load(name: str) -> pd.DataFrame:
    """One of `NAMES`."""
    if name not in NAMES:
        raise ValueError(f"There is no dataset {name!r}. {suggest(str(name), NAMES)}")
    return _read(name, *_CREDITS[name])


def _read(stem: str, credit: str, licence: str) -> pd.DataFrame:
    with (files(__name__) / f"{stem}.csv").open("rb") as file:
        frame = pd.read_csv(file)
    frame.attrs = {"credit": credit, "licence": licence}
    return frame


def salamanders() -> pd.DataFrame:
    """Counts of 7 kinds of stream salamander (`spp`) on 4 visits to 23 sites, some `mined`.

    Price, Muncy, Bonner, Drayer and Barton (2016); from glmmTMB (AGPL-3).
    """
    return load("salamanders")


def titanic() -> pd.DataFrame:
    """Passengers who `survived` out of `cases`, by `age` (1 adult), `sex` (1 male) and `class`.

    British Board of Trade inquiry; Dawson (1995); part of R.
    """
    return load("titanic")


def insurance() -> pd.DataFrame:
    """Car insurance `Claims` and policy `Holders` in the third quarter of 1973.

    Baxter, Coutts and Ross (1980); from MASS (GPL-2 or GPL-3), with districts renamed D1 to D4.
    """
    return load("insurance")


def quine() -> pd.DataFrame:
    """`Days` absent from school for 146 children in Walgett, New South Wales.

    S. Quine; Aitkin (1978); from MASS (GPL-2 or GPL-3).
    """
    return load("quine")


def macoma(tail: str = "censored") -> pd.DataFrame:
    """The `frequency` of each `count` of the bivalve Macoma liliana in 40 samples from site A.

    Faddy (1997), as tabulated by Salasar, Leite and Louzada-Neto (2010). The 11 counts of 12 or
    more were published as one bin, which is `censored`.

    `tail="reconstructed"` replaces that bin by counts that are **not published data**: those
    nearest to the paper's Poisson, NB, ZIP and ZINB figures. Its `published` column marks them.
    """
    if tail == "censored":
        return load("macoma")
    if tail != "reconstructed":
        raise ValueError(f"tail must be 'censored' or 'reconstructed', not {tail!r}.")
    credit = f"{_MACOMA}. The counts of 12 or more are reconstructed, not published data"
    return _read("macoma_reconstructed", credit, _CREDITS["macoma"][1])
