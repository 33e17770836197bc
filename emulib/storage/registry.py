"""Models by name and version: the shipped ones, and the user's own.

A registry is a folder that holds `NAME/VERSION.nc`.
"""

from __future__ import annotations

import os
import re
import uuid
from pathlib import Path
from typing import TYPE_CHECKING

from emulib.errors import ModelFileError, RegistryError, reading
from emulib.parts.settings import check_is_emulator
from emulib.storage.atomic import PathLike, expanded
from emulib.storage.locking import locked
from emulib.storage.model_file import MISMATCH, read_model
from emulib.storage.trial import try_card, try_model

if TYPE_CHECKING:
    from emulib.emulator import Emulator
    from emulib.training.card import Card

_NAME = re.compile(r"[A-Za-z0-9][A-Za-z0-9_.-]{0,99}(?<!\.nc)")
_REFERENCE = re.compile(rf"({_NAME.pattern})(?:@([0-9]{{1,255}}))?")


def shipped_folder() -> Path:
    package = Path(__file__).parent.parent
    # An editable install has no copy of the models inside the package.
    return package / "_models" if (package / "_models").is_dir() else package.parent / "registry"


def user_folder() -> Path:
    """EMULIB_REGISTRY, or else the platform's folder for a user's data."""
    if chosen := os.environ.get("EMULIB_REGISTRY"):
        return expanded(chosen)
    from platformdirs import user_data_path

    return user_data_path("emulib") / "registry"


def _versions(folder: Path) -> list[int]:
    return sorted(
        int(path.stem) for path in folder.glob("*.nc") if re.fullmatch("[1-9][0-9]*", path.stem)
    )


def is_shipped(name: str) -> bool:
    return bool(_versions(shipped_folder() / name))


def _folder(name: str) -> Path:
    return (shipped_folder() if is_shipped(name) else user_folder()) / name


def _real(path: Path) -> Path:
    return Path(os.path.realpath(path))  # Path.resolve raises on a loop of links


def _inside(path: Path) -> Path:
    """Refuse a link that leaves the user's registry. The shipped one is exempt, as installers link files."""
    if not path.is_relative_to(shipped_folder()) and not _real(path).is_relative_to(
        _real(user_folder())
    ):
        raise RegistryError(
            f"{path} is a link that leaves the registry; remove it, or give the model's own path"
        )
    return path


def list_models() -> list[str]:
    """Every model as `name@version`, the shipped ones first."""
    names = [
        path.name for root in (shipped_folder(), user_folder()) for path in sorted(root.glob("*"))
    ]
    names = [name for name in dict.fromkeys(names) if _NAME.fullmatch(name)]
    return [f"{name}@{version}" for name in names for version in _versions(_folder(name))]


def locate(model: PathLike) -> Path:
    """The file of a name, a `name@version` or a path. A bare name means its latest version."""
    if not isinstance(model, str) or not (match := _REFERENCE.fullmatch(model)):
        return Path(model)
    name, version = match.groups()
    if not (versions := _versions(folder := _folder(name))):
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
    """The model with this name (`"coyote"`), name and version (`"mine@3"`) or path."""
    emulator = read_model(path := locate(model))
    if path.parent.parent != shipped_folder():  # the tests have tried those, and it takes 5 ms
        with reading(path, ModelFileError, MISMATCH):
            try_model(emulator)
    emulator.label = repr(Path(model).name)
    return emulator


def load_card(model: PathLike) -> Card:
    """The card of a model, even one whose classes have not been imported."""
    card = read_model(path := locate(model), "card")
    with reading(path, ModelFileError, MISMATCH):
        try_card(card)
    return card


def check_name(name: str) -> None:
    """Raise unless a model can be registered under `name`."""
    if not isinstance(name, str) or not _NAME.fullmatch(name):
        raise RegistryError(
            f"{name!r} can't be a model's name: use up to 100 letters, digits, '-', '_' and '.', "
            "begin with a letter or digit, and don't end in .nc"
        )
    if is_shipped(name.lower()):
        raise RegistryError(f"{name!r} is a model that comes with emulib; choose another name")
    _inside(_inside(user_folder() / name) / ".versions.lock")


def register(model: Emulator, name: str) -> str:
    """Add a model to the user's registry as the next version of `name`, and return `name@version`."""
    check_is_emulator(model)
    check_name(name)
    folder = user_folder() / name
    pending = folder / f".{uuid.uuid4().hex}.partial"
    try:
        model.save(pending)
        pending.chmod(0o444)
        with locked(folder / "versions"):
            version = max(_versions(folder), default=0) + 1
            pending.rename(folder / f"{version}.nc")
    finally:
        pending.unlink(missing_ok=True)
    return f"{name}@{version}"
