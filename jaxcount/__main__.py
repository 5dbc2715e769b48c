"""`python -m jaxcount`."""

import sys

from jaxcount.cli import main

if __name__ == "__main__":
    sys.exit(main())
