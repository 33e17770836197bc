"""Models by name and version: the shipped ones, and the user's own.

A registry is a folder that holds `NAME/VERSION.nc`.
"""

import os
import re
from contextlib import suppress
from pathlib import Path

from emulib.emulator import Emulator
from emulib.errors import RegistryError
from emulib.parts.settings import check_is_emulator
from emulib.storage.atomic import PathLike, TakenOverError, expanded
from emulib.storage.locking import locked
from emulib.storage.model_file import read_card, read_model
from emulib.validation.card import Card

_NAME = re.compile(r"[A-Za-z0-9][A-Za-z0-9_.-]{0,99}(?<!\.nc)")
_REFERENCE = re.compile(rf"({_NAME.pattern})(?:@([0-9]{{1,255}}))?")


def shipped_folder() -> Path:
    """The registry of the models that come with emulib."""
    package = Path(__file__).parent
    # An editable install has no copy of the models inside the package.
    return package / "_models" if (package / "_models").is_dir() else package.parent / "registry"


def user_folder() -> Path:
    """EMULIB_REGISTRY, or else the platform's folder for a user's data."""
    if os.environ.get("EMULIB_REGISTRY"):
        return expanded(os.environ["EMULIB_REGISTRY"])
    from platformdirs import user_data_path

    return user_data_path("emulib") / "registry"


def _versions(folder: Path) -> list[int]:
    stems = [path.stem for path in folder.glob("*.nc")]
    return sorted(int(stem) for stem in stems if re.fullmatch("[1-9][0-9]*", stem))


def is_shipped(name: str) -> bool:
    """Whether a model of this name comes with emulib."""
    return bool(_versions(shipped_folder() / name))


def _folder(name: str) -> Path:
    return (shipped_folder() if is_shipped(name) else user_folder()) / name


def _inside(path: Path) -> Path:
    """Refuse a link that leaves the user's registry. Installers may link the shipped files."""
    real, root = map(os.path.realpath, (path, user_folder()))  # Path.resolve raises on a loop
    if not path.is_relative_to(shipped_folder()) and not Path(real).is_relative_to(root):
        raise RegistryError(
            f"{path} is a link that leaves the registry; remove it, or give the model's own path"
        )
    return path


def list_models() -> list[str]:
    """Every model that `load` knows by name.

    Returns
    -------
    list of str
        Each as `name@version`, the shipped ones first.
    """
    folders = [*sorted(shipped_folder().glob("*")), *sorted(user_folder().glob("*"))]
    names = dict.fromkeys(folder.name for folder in folders if _NAME.fullmatch(folder.name))
    return [f"{name}@{version}" for name in names for version in _versions(_folder(name))]


def locate(model: PathLike) -> Path:
    """The file of a name, a `name@version` or a path. A bare name means its latest version."""
    match = _REFERENCE.fullmatch(model) if isinstance(model, str) else None
    if match is None:
        return Path(model)
    name, version = match.groups()
    folder = _folder(name)
    versions = _versions(folder)
    if not versions:
        if Path(model).is_file():
            return Path(model)
        known = ", ".join(dict.fromkeys(reference.split("@")[0] for reference in list_models()))
        raise RegistryError(f"there is no model or file called {model!r}; the registry has {known}")
    if version and int(version) not in versions:
        raise RegistryError(
            f"{name} has no version {version}; it has {', '.join(map(str, versions))}"
        )
    return _inside(folder / f"{int(version) if version else versions[-1]}.nc")


def load(model: PathLike) -> Emulator:
    """Load a fitted model.

    Parameters
    ----------
    model : str or path
        A name (`"hmcode"`, for its latest version), a name and version (`"mine@3"`), or a file.

    Returns
    -------
    Emulator

    Raises
    ------
    RegistryError
        If there is no such name or version.
    ModelFileError
        If the file is damaged, or the model no longer predicts what it did when it was saved.

    Examples
    --------
    >>> model = emulib.load("hmcode")
    """
    path = locate(model)
    # The tests have checked the shipped ones, and the load check takes milliseconds.
    emulator = read_model(path, checked=path.parent.parent != shipped_folder())
    emulator.label = repr(Path(model).name)
    emulator.card = emulator.card and emulator.card.credited()
    return emulator


def load_card(model: PathLike) -> Card:
    """The card of a model, even one whose classes have not been imported.

    Parameters
    ----------
    model : str or path
        As for `load`.

    Returns
    -------
    Card
    """
    return read_card(locate(model)).credited()


def check_name(name: str) -> None:
    """Raise unless a model can be registered under `name`."""
    if not isinstance(name, str) or not _NAME.fullmatch(name):
        raise RegistryError(
            f"{name!r} can't be a model's name: use up to 100 letters, digits, '-', '_' and '.', "
            "begin with a letter or digit, and don't end in .nc"
        )
    if is_shipped(name.lower()):
        raise RegistryError(f"{name!r} is a model that comes with emulib; choose another name")
    _inside(_inside(user_folder() / name).with_name(f".{name}.lock"))


def register(model: Emulator, name: str) -> str:
    """Add a model to the user's registry, as the next version of a name.

    Parameters
    ----------
    model : Emulator
        A fitted model.
    name : str
        Up to 100 letters, digits, `-`, `_` and `.`. The names of the shipped models are reserved.

    Returns
    -------
    str
        `name@version`, which `load` takes.

    Examples
    --------
    >>> emulib.register(model, "spring")
    'spring@1'
    """
    check_is_emulator(model)
    check_name(name)
    folder = user_folder() / name
    while True:
        with suppress(TakenOverError), locked(folder):
            path = folder / f"{max(_versions(folder), default=0) + 1}.nc"
            model.save(path)
            path.chmod(0o444)
            return f"{name}@{path.stem}"
