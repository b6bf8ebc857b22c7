"""The exception that reaches the user as a message, and the one that blocks a plan."""

from __future__ import annotations

TYPE_CHECKING = False  # every start imports this module, and few raise an error
if TYPE_CHECKING:
    from repair.model.codes import Code
    from repair.model.findings import Finding, Subject
    from repair.model.remedy import Remedy

EXIT_BAD_INPUT = 3


class StackfixError(Exception):
    """Names a cause and what to do. `code` is stable and appears in JSON output."""

    def __init__(self, code: str, cause: str, exit_code: int = EXIT_BAD_INPUT, *, remedy: Remedy | None = None) -> None:
        from repair.model.remedy import paragraph

        self.code = code
        self.cause = cause
        self.exit_code = exit_code
        self.remedies = (remedy,) if remedy else ()
        self.message = paragraph(cause, self.remedies)
        super().__init__(self.message)

    def __reduce__(self) -> tuple[object, ...]:
        """Let it cross from a child process. An exception is otherwise rebuilt from its message alone."""
        return StackfixError, (self.code, self.cause), vars(self) | {"args": self.args}

    def to_json(self) -> dict[str, str]:
        return {"code": self.code, "message": self.message}


class ResolutionError(Exception):
    """Why a desired state cannot be met, or why one candidate for it is rejected."""

    def __init__(self, code: Code, message: str, *remedies: Remedy, subject: Subject | None = None) -> None:
        super().__init__(message)
        self.code = code
        self.message = message
        self.remedies = remedies
        self.subject = subject


class FaultRemains(ResolutionError):
    """The packages resolve, and the machine that they leave still has a fault."""

    def __init__(self, fault: Finding) -> None:
        super().__init__(fault.code, fault.message, *fault.remedies, subject=fault.subject)
