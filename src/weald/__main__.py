"""`python -m weald` is the `weald` command."""

import sys

from weald.cli import main

sys.exit(main())
