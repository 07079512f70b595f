"""Runs as a rank's Python starts, and then makes way for the sitecustomize that it hides. Any Python can parse it."""

import os
import sys

_folder = os.path.dirname(__file__)
try:
    if sys.version_info >= (3, 9):  # noqa: UP036
        import jobrun_probe

        jobrun_probe.start()
finally:
    sys.path[:] = [entry for entry in sys.path if entry != _folder]
    _this = sys.modules.pop("sitecustomize")

try:
    # Python expects an ImportError if there is none.
    import sitecustomize  # noqa: F401
finally:
    # After an error the importer removes this entry, and before Python 3.10 it must be there.
    sys.modules.setdefault("sitecustomize", _this)
