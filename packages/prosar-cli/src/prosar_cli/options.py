"""Arguments and options that several commands share. Nothing heavy is imported here."""

import inspect
import tomllib
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, is_dataclass
from functools import wraps
from pathlib import Path
from typing import Annotated, Any, Literal

from typer import Argument, Option

MAX_TOP = 10_000
ARGUMENTS: list[str] = []  # those of the running command, which runs record

Data = Annotated[
    str,
    Argument(
        metavar="DATA",
        help="A dataset's name, a file, or a folder with NAME_TRAIN.* and NAME_TEST.*.",
    ),
]
LatestRun = Annotated[
    Path | None, Argument(metavar="[RUN]", help="A run folder; by default the latest.")
]
Device = Annotated[str, Option(metavar="NAME", help="auto, cpu, cuda, cuda:N or mps.")]
Output = Annotated[Path, Option(metavar="FILE", help="Where to write: .csv or .parquet.")]
Univariate = Annotated[bool, Option("--univariate", help="Use only a benchmark's target column.")]
Target = Annotated[
    str | None, Option(metavar="COLUMN", help="Use this column alone; implies --univariate.")
]
Window = Annotated[
    int | None,
    Option(min=2, metavar="STEPS", help="Steps in a window; by default as in pretraining."),
]
Top = Annotated[int, Option(min=1, max=MAX_TOP, metavar="N", help="How many to find.")]
Clusters = Annotated[
    int | None,
    Option(min=1, max=1000, metavar="K", help="How many; by default the best separated number."),
]
Channels = Annotated[
    str | None, Option(metavar="A,B", help="Names or positions from 0; by default three at most.")
]
Stride = Annotated[int | None, Option(min=1, metavar="STEPS", help="Steps between windows.")]


def _text(metavar: str, help: str) -> Any:
    return Option(metavar=metavar, help=help)


@dataclass(frozen=True)
class Reading:
    """How to read a file: the fields of `prosar_eval.ReadOptions`."""

    time: Annotated[str | None, _text("COLUMN", "The column of times, or none.")] = None
    id: Annotated[str | None, _text("COLUMN", "The column of series ids, or none.")] = None
    label: Annotated[str | None, _text("COLUMN", "The column of labels, or none.")] = None
    columns: Annotated[str | None, _text("A,B", "Read only these columns as channels.")] = None
    layout: Annotated[str | None, _text("NAME", "steps, series or channels-first.")] = None
    dayfirst: Annotated[
        bool | None, Option("--dayfirst/--no-dayfirst", help="Whether 1/2/2010 is in February.")
    ] = None
    time_format: Annotated[
        str | None, _text("FORMAT", "A strftime pattern, s, ms, us, ns, excel or number.")
    ] = None
    timezone: Annotated[str | None, _text("ZONE", "Such as Europe/Berlin.")] = None
    frequency: Annotated[str | None, _text("STEP", "The grid's step, such as 15min.")] = None
    duplicates: Annotated[
        str | None, _text("RULE", "mean, first or last of rows with the same time.")
    ] = None
    missing: Annotated[str | None, _text("A,B", "More cells that mean no value.")] = None
    delimiter: Annotated[str | None, _text("CHAR", "One character, tab or space.")] = None
    decimal: Annotated[str | None, _text("CHAR", "The decimal mark: . or ,")] = None
    encoding: Annotated[str | None, _text("NAME", "The text encoding, if not UTF-8.")] = None
    header: Annotated[
        bool | None, Option("--header/--no-header", help="Whether a row names the columns.")
    ] = None
    skip_rows: Annotated[int | None, _text("N", "Lines above the table.")] = None
    array: Annotated[str | None, _text("NAME", "The array of a .npz file to read.")] = None
    sheet: Annotated[str | None, _text("NAME", "The sheet of a workbook to read.")] = None

    def given(self) -> dict[str, Any]:
        return {key: value for key, value in vars(self).items() if value is not None}


@dataclass(frozen=True)
class TrainingOptions:
    """How to pretrain. None means that the option was left out."""

    preset: Annotated[str | None, Option(metavar="NAME", help="default or paper.")] = None
    config: Annotated[
        Path | None, Option(metavar="FILE.toml", help="Settings from a TOML file.")
    ] = None
    assignments: Annotated[
        list[str] | None,
        Option("--set", metavar="KEY=VALUE", help="One setting; repeat it for more."),
    ] = None
    steps: Annotated[
        int | None,
        Option(min=1, metavar="N", help="The most training steps; by default the preset's."),
    ] = None
    seconds: Annotated[
        float | None, Option(metavar="N", help="Stop training after about this long.")
    ] = None
    seed: Annotated[
        int | None, Option(min=0, max=2**31, metavar="N", help="The random seed; 0 by default.")
    ] = None
    device: Device = "auto"
    verbose: Annotated[bool, Option("--verbose", help="Print each loss in training.")] = False

    def given(self) -> dict[str, Any]:
        """The fields of a `TrainingConfig` that these options set."""
        settings = {} if self.config is None else _read_config(self.config)
        settings.update(assignment(text, "--set KEY=VALUE") for text in self.assignments or ())
        settings |= {} if self.seconds is None else {"train.seconds": self.seconds}
        fields = {
            "preset": self.preset,
            "settings": settings,
            "steps": self.steps,
            "seed": self.seed,
        }
        return {key: value for key, value in fields.items() if value not in (None, {})}


@dataclass(frozen=True)
class Task:
    """What every task command takes. How to pretrain matters only where no run is named."""

    paths: Annotated[
        list[str],
        Argument(
            metavar="[RUN] FILE",
            help="A run folder, if not one matching FILE; then a file, or a dataset's test split.",
        ),
    ]
    training: TrainingOptions
    reading: Reading


Holdout = Literal["test", "backtest", "none"]


def grouped(command: Callable[..., None]) -> Callable[..., None]:
    """Show Typer the fields of each dataclass parameter as options of their own."""

    @wraps(command)
    def call(**given: Any) -> None:
        _call_with(command, given)

    return with_parameters(call, list(_parameters(command)))


def with_parameters(
    command: Callable[..., None], parameters: list[inspect.Parameter]
) -> Callable[..., None]:
    """Make Typer see these parameters in place of the command's own."""
    command.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    command.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
    return command


def _parameters(function: Any) -> Iterator[inspect.Parameter]:
    for parameter in inspect.signature(function).parameters.values():
        if is_dataclass(parameter.annotation):
            yield from _parameters(parameter.annotation)
        else:
            yield parameter.replace(kind=inspect.Parameter.KEYWORD_ONLY)


def _call_with(function: Any, given: dict[str, Any]) -> Any:
    arguments = {
        name: _call_with(p.annotation, given) if is_dataclass(p.annotation) else given[name]
        for name, p in inspect.signature(function).parameters.items()
    }
    return function(**arguments)


def without_folders(arguments: Iterable[str]) -> list[str]:
    """Arguments with each absolute path cut to its name: runs and reports get passed on."""
    words = []
    for argument in arguments:
        option, equals, value = "", "", argument
        if argument.startswith("--"):
            option, equals, value = argument.partition("=")
        words.append(option + equals + (Path(value).name if Path(value).is_absolute() else value))
    return words


def comma_list(text: str) -> list[str]:
    items = [item.strip() for item in text.split(",")]
    if not all(items):
        raise ValueError(f"{text!r} has an empty item; write a list as A,B")
    return list(dict.fromkeys(items))


def assignment(text: str, form: str) -> tuple[str, str]:
    key, _, value = (part.strip() for part in text.partition("="))
    if not key or not value:
        raise ValueError(f"cannot read {text!r}; write {form}")
    return key, value


def _read_config(path: Path) -> dict[str, Any]:
    try:
        return dict(_flatten(tomllib.loads(path.read_text(encoding="utf-8-sig"))))
    except (tomllib.TOMLDecodeError, UnicodeError) as error:
        raise ValueError(f"{path} is not valid TOML: {error}") from error


def _flatten(table: dict[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    for key, value in table.items():
        if isinstance(value, dict):
            yield from _flatten(value, f"{prefix}{key}.")
        else:
            yield prefix + key, value
