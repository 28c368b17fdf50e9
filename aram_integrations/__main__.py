"""`python -m aram_integrations` is the `aram` command."""

import sys

from aram_integrations.cli import main

sys.exit(main())
