"""The exceptions. Each message names the cause and, where there is one, the remedy."""

from omforge.results import Report, Result


class Error(Exception):
    """The base of all the others."""


class UsageError(Error, ValueError):
    """An unknown flag, a bad value, or flags that contradict each other."""


class InputError(Error):
    """A file or an array cannot be read, written or used."""


class UnsupportedError(Error):
    """The input is sound, but omforge cannot do this with it."""


class VerificationError(Error):
    """A checksum, a signature or a decryption failed."""


class InternalError(Error):
    """A bug in omforge."""


class ExportError(Error):
    """PyTorch could not export the model, or the export does not compute what the model does."""


class GateError(Error):
    """A gate was missed, so no container was written."""

    def __init__(self, report: Report) -> None:
        super().__init__(report)
        self.report = report

    def __str__(self) -> str:
        missed = [gate for gate in self.report["gates"] if not gate["passed"]]
        return "; ".join(f"{gate['flag']} is not met: {gate['verdict']}" for gate in missed)


class BatchError(Error):
    """Some jobs did not pass."""

    def __init__(self, summary: Result) -> None:
        super().__init__(summary)
        self.summary = summary
