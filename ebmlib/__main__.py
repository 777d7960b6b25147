"""`python -m ebmlib`."""

import sys

from ebmlib._cli import main

sys.exit(main())
