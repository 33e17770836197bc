"""Any outside program, as a simulator."""

import os
import shlex
import shutil
import subprocess
import tempfile
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import Any

import attrs

from emulib import BackendError, Output, ParameterSpace, SettingError, SimulationError, Simulator
from emulib.data.outputs import shared_axes
from emulib.generation.ending import ending
from emulib.storage.atomic import expanded
from emulib_backends.simulators.text_columns import STDOUT, TextColumns

Reader = Callable[[Path], Mapping[str, Any]] | TextColumns
_STDERR = "stderr.txt"


def _arguments(command: Iterable[Any]) -> tuple[str, ...]:
    if isinstance(command, str | os.PathLike) or not (arguments := tuple(map(str, command))):
        raise SettingError(
            f'command must be a list, such as ["./code", "{{x}}"], not {command!r}; no shell is used'
        )
    return arguments


def _outputs(outputs: Iterable[Output]) -> tuple[Output, ...]:
    found = tuple(outputs)
    if not found or not all(isinstance(output, Output) for output in found):
        raise SettingError(
            f"outputs must hold at least one Output (in a recipe, a table), not {outputs!r}"
        )
    return found


def _reader(read: Reader | Mapping[str, Any]) -> Reader:
    if isinstance(read, Mapping):
        return TextColumns(**read)
    if not callable(read) and not isinstance(read, TextColumns):
        raise SettingError(
            f"read must be a function of the run's folder, or name a table's columns, not {read!r}"
        )
    return read


def _absolute(path: str | os.PathLike[str]) -> Path:
    return expanded(path).absolute()


class _Fields(dict[str, Any]):
    """Values for `str.format_map`, which notes the ones that were used."""

    def __init__(self, values: Mapping[str, Any]) -> None:
        super().__init__(values)
        self.used: set[str] = set()

    def __getitem__(self, name: str) -> Any:
        self.used.add(name)
        return super().__getitem__(name)

    def fill(self, template: str) -> str:
        try:
            return template.format_map(self)
        except KeyError as error:
            problem = f"{error} is not among the fields, {', '.join(self)}"
        except (AttributeError, IndexError, MemoryError, TypeError, ValueError) as error:
            problem = str(error)
        raise SettingError(
            f"{template!r:.80} can't be filled in: {problem}; write a plain brace twice"
        )


@attrs.frozen
class Program(Simulator):
    """Runs `command`, without a shell, in a new folder, and gives that folder to `read`.

    `read` returns each output's values by name, or is a `TextColumns`. The folder holds the files
    that the program wrote, with `stdout.txt` and `stderr.txt`, and is removed afterwards. `inputs`
    maps the names of files to write there first to their text. That text and the arguments take the
    fields of `str.format`: a parameter, an axis (its nodes, with spaces between), and `{home}`.
    `home` is the recipe's folder, or else the current one, and a program's relative path starts
    there. `source` describes the code for the dataset.
    """

    name = "program"
    command: tuple[str, ...] = attrs.field(converter=_arguments)
    space: ParameterSpace
    outputs: tuple[Output, ...] = attrs.field(converter=_outputs)
    read: Reader = attrs.field(converter=_reader)
    inputs: dict[str, str] = attrs.field(
        factory=dict, validator=attrs.validators.instance_of(dict), hash=False
    )
    home: Path = attrs.field(
        factory=Path.cwd, converter=_absolute, metadata={"described": False, "folder": True}
    )
    source: str = ""

    def __attrs_post_init__(self) -> None:
        if "home" in self.space or "home" in shared_axes(self.outputs):
            raise SettingError(
                "a parameter or an axis can't be called home, which is the field for a folder"
            )
        for name in self.inputs:
            if Path(name).name != name or name in ("", "..", STDOUT, _STDERR):
                raise SettingError(
                    f"{name!r} can't be the name of an input file in the run's folder"
                )
        fields = self._fields({name: low for name, (low, _) in self.space.ranges.items()})
        for template in (*self.command, *self.inputs.values()):
            fields.fill(template)
        if unused := [name for name in self.space.names if name not in fields.used]:
            raise SettingError(
                f"the program is never told {unused[0]}; put {{{unused[0]}}} in command or inputs"
            )
        if isinstance(self.read, TextColumns):
            self.read.check(self.outputs)

    def provenance(self) -> dict[str, str]:
        self._executable()
        return {"source": self.source or f"the program {shlex.join(self.command)}"}

    def run(self, **parameters: float) -> Mapping[str, Any]:
        fields = self._fields(parameters)
        arguments = [self._executable(), *map(fields.fill, self.command[1:])]
        with tempfile.TemporaryDirectory(prefix="emulib-run-") as temporary:
            folder = Path(temporary)
            for name, template in self.inputs.items():
                (folder / name).write_text(fields.fill(template), encoding="utf-8")
            with (folder / STDOUT).open("w+b") as out, (folder / _STDERR).open("w+b") as err:
                status = subprocess.call(
                    arguments, cwd=folder, stdin=subprocess.DEVNULL, stdout=out, stderr=err
                )
                if status:
                    raise SimulationError(
                        f"{Path(arguments[0]).name} ended with {ending(status, err, out)}"
                    )
            return (
                self.read.read(folder, self.outputs)
                if isinstance(self.read, TextColumns)
                else self.read(folder)
            )

    def _fields(self, parameters: Mapping[str, float]) -> _Fields:
        nodes = {
            name: " ".join(map(repr, axis.values.tolist()))
            for name, axis in shared_axes(self.outputs).items()
        }
        values = {
            name: float(value) for name, value in (self.space.fixed | dict(parameters)).items()
        }
        return _Fields(values | nodes | {"home": str(self.home)})

    def _executable(self) -> str:
        name = _Fields({"home": str(self.home)}).fill(self.command[0])
        if found := shutil.which(self.home / expanded(name) if os.sep in name else name):
            return str(Path(found).absolute())
        place = (
            f"from {self.home}"
            if os.sep in name
            else f"on the PATH (for one in {self.home}, write ./{name})"
        )
        raise BackendError(f"the program {name} can't be found {place}, or is not executable")
