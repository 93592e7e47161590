"""One module for each architecture, whose CASES are the tiny models that test_models.py checks."""

import importlib
import pkgutil

CASES = {
    case.name: case
    for module in pkgutil.iter_modules(__path__)
    for case in importlib.import_module(f"{__name__}.{module.name}").CASES
}
