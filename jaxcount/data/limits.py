"""The stated limits on input, checked before the memory is asked for."""

MAX_COUNT = 2**53  # float64 holds every integer up to here
MAX_PARAMETERS = 2_000  # of one dataset, over all parts; its Hessian is then 32 MB
MAX_DESIGN_BYTES = 8 * 2**30  # of the design matrices that are built for one dataset
MAX_FORMULA_PRODUCTS = 200_000  # products of terms that expanding one formula may form

# A factor with about one level a row is refused as an identifier above this many levels.
MAX_ID_LEVELS = 50
MAX_ID_LEVELS_IN_C = 500


def check_design_size(n_rows: int, n_columns: int, cause: str, *, built: bool = True) -> None:
    """Refuse a design that is too wide or, if it has yet to be `built`, too large."""
    if n_columns > MAX_PARAMETERS:
        raise ValueError(
            f"The model has {n_columns:,} parameters, over the limit of {MAX_PARAMETERS:,}: "
            f"{cause}. Use fewer terms or levels, or fit each group on its own with by=."
        )
    size = 8 * n_rows * n_columns
    if built and size > MAX_DESIGN_BYTES:
        raise ValueError(
            f"The design matrix ({n_rows:,} rows x {n_columns:,} columns) would take "
            f"{size / 2**30:.1f} GiB, over the limit of {MAX_DESIGN_BYTES // 2**30} GiB: {cause}. "
            "Use fewer terms or levels, or collapse equal rows into weights=."
        )
