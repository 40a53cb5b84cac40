"""Takes a model to a signed, encrypted INT8 container, and measures what that cost. See docs/python.md."""

from omforge._native import version as __version__
from omforge.batches import batch
from omforge.commands import compare, convert, export, inspect, keygen
from omforge.errors import (
    BatchError,
    Error,
    ExportError,
    GateError,
    InputError,
    InternalError,
    UnsupportedError,
    UsageError,
    VerificationError,
)
from omforge.model import Model, load
from omforge.results import Report, Result

__all__ = [
    "BatchError",
    "Error",
    "ExportError",
    "GateError",
    "InputError",
    "InternalError",
    "Model",
    "Report",
    "Result",
    "UnsupportedError",
    "UsageError",
    "VerificationError",
    "__version__",
    "batch",
    "compare",
    "convert",
    "export",
    "inspect",
    "keygen",
    "load",
]
