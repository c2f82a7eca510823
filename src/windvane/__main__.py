"""`python -m windvane`."""

import sys

from windvane._cli.main import main

if __name__ == "__main__":
    sys.exit(main())
