"""The parts of beside_peers.py."""

import os
import sys
from pathlib import Path

BUILD = Path(os.environ.get("INLAY_BUILD", Path(__file__).parents[2] / "build"))
sys.path.insert(0, str(BUILD / "python"))
