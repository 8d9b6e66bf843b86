"""`python -m stream_boost` is the `stream-boost` command."""

import sys

from stream_boost.cli import main

sys.exit(main())
