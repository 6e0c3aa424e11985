"""Everything that bfdpy raises."""


class Error(Exception):
    """The base of every bfdpy error."""


class FormatError(Error):
    """The input breaks the rules of its format."""

    def __init__(
        self,
        problem: str,
        file: str | None = None,
        offset: int | None = None,
        field: str | None = None,
        value: object = None,
    ) -> None:
        super().__init__(problem, file, offset, field, value)
        self.problem = problem
        self.file = file
        self.offset = offset
        self.field = field
        self.value = value

    def __str__(self) -> str:
        subject = self.field
        if self.value is not None:
            shown = f"{self.value:#x}" if isinstance(self.value, int) else repr(self.value)
            subject = f"{subject} = {shown}"
        if self.offset is not None:
            subject = f"{subject} (offset {self.offset:#x})"
        return ": ".join(part for part in (self.file, subject, self.problem) if part)


class LimitError(FormatError):
    """The input asks for more than `bfdpy.limits` allows."""


class SourceChangedError(Error):
    """The file was changed or closed while bfdpy still had to read from it."""


class UnsupportedError(Error):
    """The format cannot express the request, or bfdpy cannot do it safely."""


class InvalidValueError(Error, ValueError):
    """An argument is outside what it may be."""


class NotFoundError(Error, KeyError, ValueError):
    """Nothing has that name, or the item is not (or no longer) in the collection."""

    __str__ = Error.__str__  # KeyError would print the message as a repr.


class AmbiguousNameError(Error, LookupError):
    """Several items have that name; `.all(name)` gives every one."""


class InUseError(Error):
    """Something still refers to what was to be removed."""


class LayoutError(Error):
    """The result does not fit the space that the format gives it."""


class SignatureError(Error):
    """Saving the edit would void a certificate."""


class RelocationError(Error):
    """A relocation's value does not fit its field."""


class ConversionError(Error):
    """The target format cannot carry over what the code depends on."""


class LinkError(Error):
    """The inputs cannot be linked."""


class EmulationError(Error):
    """Emulated code has faulted, run too long, or needed something that is not there."""
