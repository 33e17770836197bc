"""The errors that emulib raises. All derive from `EmulibError`."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager

from emulib.text import printable


class EmulibError(Exception):
    """Base class of every error that emulib raises."""

    def __str__(self) -> str:
        # Messages quote names, units and files that may come from anyone.
        return printable(super().__str__())


class DomainError(EmulibError, ValueError):
    """A value is NaN, or lies outside what a model was trained on or a simulator accepts."""

    def __init__(self, message: str, name: str | None = None) -> None:
        super().__init__(message)
        self.name = name
        """The parameter or axis at fault, where there is one."""


class ParameterError(EmulibError, TypeError, ValueError):
    """The names or shapes in a call are unknown, missing, redundant or ambiguous."""


class SettingError(EmulibError, ValueError):
    """A space, axis, recipe or backend was set up with a value that can't work."""


class DatasetError(EmulibError, ValueError):
    """A dataset can't be read or trained on."""


class UnitError(EmulibError, ValueError):
    """The `text` of a unit can't be read."""

    def __init__(self, text: str) -> None:
        super().__init__(text)
        self.text = text

    def __str__(self) -> str:
        return (
            f"{self.text!r:.80} can't be read as a unit; write it as in 'km/s', 'h/Mpc' or "
            "'(Mpc/h)^3', or '1' for a pure number"
        )


class ModelFileError(EmulibError, ValueError):
    """A model can't be saved, or its file is damaged or foreign."""


class RegistryError(EmulibError, LookupError):
    """A model's name is unknown, malformed or reserved."""


class BackendError(EmulibError, LookupError):
    """A backend is unknown, or needs a package that is not installed."""


class SimulationError(EmulibError, RuntimeError):
    """A simulation failed, or returned something other than what it declares."""

    def __init__(self, *args: object, killed: bool = False) -> None:
        super().__init__(*args)
        self.killed = killed
        """Whether it was ended from outside, as when memory runs out, and may succeed next time."""


class NotFittedError(EmulibError, RuntimeError):
    """An emulator was used before `fit`."""


class UnsupportedError(EmulibError, ValueError):
    """A model does not have what was asked of it, such as a linear spectrum."""


class OverwriteError(EmulibError, FileExistsError):
    """A write would replace a file, and that was not asked for."""


class WriteError(EmulibError, OSError):
    """A file can't be written, as on a full disk. What was at its path is left as it was."""


@contextmanager
def reading(path: object, kind: type[EmulibError], suspicion: str = "is damaged") -> Iterator[None]:
    """Turn whatever stops the reading of a file into an error of one `kind`, which names the file.

    Libraries raise anything at all on a bad file, and `suspicion` says what that most likely means.
    """
    try:
        yield
    except BackendError as error:
        raise BackendError(f"{path} can't be read: {error}") from error
    except EmulibError as error:
        raise kind(f"{path} can't be read: {error}") from error
    except MemoryError as error:
        raise kind(f"{path} can't be read: it needs more memory than there is") from error
    except (FileNotFoundError, NotADirectoryError, PermissionError) as error:
        raise kind(f"{path} can't be read: {error.strerror}") from error
    except Exception as error:
        cause = getattr(error, "strerror", None) or f"{type(error).__name__}: {error}"
        raise kind(f"{path} {suspicion} ({cause:.300})") from error


def listed(names: Iterable[object], most: int = 5) -> str:
    """A few of `names`, for a message."""
    texts = [str(name) for name in names]
    rest = f" and {len(texts) - most} more" if len(texts) > most else ""
    return ", ".join(texts[:most]) + rest
