"""What the benchmarks time. As in the tests, INLAY_BUILD names the build folder, from the project's root."""

import os
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
BUILD = ROOT / os.environ.get("INLAY_BUILD", "build")
INLAY = BUILD / "inlay"
