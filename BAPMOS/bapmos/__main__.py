"""`python -m bapmos`."""

import sys

from bapmos.cli import main

sys.exit(main())
