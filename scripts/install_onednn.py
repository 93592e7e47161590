"""install_onednn.py FOLDER: installs oneDNN 3 from conda-forge. Only tests and benchmarks use it.

Debian has only version 2, and Intel's current wheels compute through SYCL.
"""

import asyncio
import os
import sys

import rattler


async def install(folder):
    machine = rattler.VirtualPackage.detect()
    packages = await rattler.solve(["conda-forge"], ["onednn 3.* omp*"], virtual_packages=machine)
    await rattler.install(packages, folder, show_progress=sys.stderr.isatty())


print(f"Installing oneDNN into {sys.argv[1]}.", file=sys.stderr)
asyncio.run(install(sys.argv[1]))
os._exit(0)  # rattler's threads can abort the process if Python shuts down under them.
