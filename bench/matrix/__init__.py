"""The parts of beside_peers.py."""

import sys

from locations import BUILD

sys.path.insert(0, str(BUILD / "python"))
