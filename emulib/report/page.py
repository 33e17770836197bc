"""The report: one HTML page that needs no other file and no network."""

import base64
import html
import io
import os
import re
import shlex
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import jinja2
import numpy as np
from markupsafe import Markup

from emulib.data.arguments import flag
from emulib.data.outputs import Output
from emulib.emulator import Emulator
from emulib.errors import DatasetError, SettingError
from emulib.generation.failure_regions import Failures
from emulib.parts.settings import check_is_emulator
from emulib.progress import track
from emulib.report import figures
from emulib.report.failure_map import failure_maps
from emulib.report.more_runs import more_runs
from emulib.report.outliers import ADVICE, rows_of
from emulib.report.review import Review
from emulib.storage.atomic import PathLike, check_target, writing
from emulib.storage.datasets import Data
from emulib.studies.sobol_indices import index_rows, sensitivity, work_of_a_sample
from emulib.text import assignments, printable
from emulib.validation import verdicts
from emulib.validation.card import check_headline, part_covered
from emulib.validation.result import percent
from emulib.validation.splitting import testable_groups
from emulib.validation.test_sets import count_runs
from emulib.version import __version__

if TYPE_CHECKING:
    import xarray as xr
    from matplotlib.figure import Figure

_WORST_LISTED = 8
_WORST_DRAWN = 2
_SENSITIVITY_SAMPLES, _MOST_ROWS_FOR_SENSITIVITY = (256, 2048), 200_000


def check_report(path: PathLike, overwrite: bool) -> None:
    """Raise now if the page could not be written."""
    if check_target(path, overwrite).suffix.lower() not in (".html", ".htm"):
        raise SettingError(f"the report {path} must end in .html")


def write_report(
    model: Emulator,
    data: Data | None,
    path: PathLike,
    *,
    folds: int | None = None,
    curve: bool | None = None,
    overwrite: bool = False,
) -> None:
    """Test a model, and write an HTML page of the findings.

    Parameters
    ----------
    model : Emulator
        A fitted model.
    data : dataset, path or None
        Other runs, which test the model itself; or its training runs, on which its settings are
        cross-validated. With None, the page has only what the model recorded in training.
    path : path
        The page, ending in .html.
    folds : int, optional
        Cross-validate with so many folds, whatever the runs.
    curve : bool, optional
        Whether to add the learning curve, which trains the model many times. By default, only
        after a cross-validation of at most 200 samples with a learner that is not slow.
    overwrite : bool
        Replace a file that exists.

    Examples
    --------
    >>> emulib.write_report(emulib.load("coyote"), "datasets/er100.nc", "coyote.html")
    """
    curve = None if curve is None else flag("curve", curve)
    check_is_emulator(model)
    model.check_fitted()
    check_report(path, overwrite)
    review = None if data is None else Review.of(model, data, folds)
    # A loaded model's label is its name or its file's, in quotes.
    name = model.label[1:-1] if model.label.startswith("'") else "MODEL.nc"
    files = [str(data)] if isinstance(data, str | os.PathLike) else []
    write_page(model, review, path, curve, overwrite, [name, *files])


def write_page(
    model: Emulator,
    review: Review | None,
    path: PathLike,
    curve: bool | None,
    overwrite: bool,
    arguments: Sequence[str],
) -> None:
    """Write the page for a review, or without one for what the model recorded.

    `arguments` name the model and the runs, as `emulib suggest` takes them.
    """
    failures = review.failures if review else Failures.of(model, None)
    unpredicted = (review.validation if review else model.card).unpredicted()
    page = _templates().get_template("measured.html" if review else "recorded.html")
    text = page.render(
        model=model,
        version=__version__,
        unpredicted=unpredicted,
        failures=failures,
        failure_maps=list(failure_maps(failures.region)) if failures and failures.region else [],
        sensitivity=_sensitivity(model, [*unpredicted, *model.card.unpredicted()]),
        command=shlex.join(["emulib", "suggest", *arguments, "-n", "10", "-o", "next.csv"]),
        **(_measured(review, curve) if review else _recorded(model)),
    )
    with writing(path, overwrite) as temporary:
        # The page may be shown in a terminal too. A picture's line has nothing to spell out.
        lines = [line if line.isprintable() else printable(line) for line in text.split("\n")]
        temporary.write_text("\n".join(lines), encoding="utf-8")


def _templates() -> jinja2.Environment:
    templates = jinja2.Environment(
        loader=jinja2.PackageLoader("emulib.report", "."),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    templates.filters |= {
        "percent": percent,
        "inline": _inline,
        "pull": verdicts.describe_pull,
        "unbroken": _unbroken,
    }
    return templates


def _unbroken(text: object) -> Markup:
    """Escaped text in which a browser does not end a line inside a number such as 1e-05."""
    escaped = html.escape(str(text))
    return Markup(re.sub(r"\d[\d.]*e-\d+", r'<span class="number">\g<0></span>', escaped))


def _inline(figure: "Figure") -> str:
    picture = io.BytesIO()
    # Minor ticks add little at this size, and are slow to draw.
    for panel in figure.axes:
        panel.minorticks_off()
    figure.savefig(picture, format="png", metadata={"Software": None})
    return "data:image/png;base64," + base64.b64encode(picture.getvalue()).decode()


def _sensitivity(model: Emulator, unpredicted: list[str]) -> dict[str, Any]:
    """The Sobol indices of the outputs that the model does predict."""
    names = [output.name for output in model.outputs if output.name not in unpredicted]
    if not names or len(model.space) < 2:
        return {}
    affordable = _MOST_ROWS_FOR_SENSITIVITY / work_of_a_sample(model)
    samples = 2 ** int(np.log2(np.clip(affordable, *_SENSITIVITY_SAMPLES)))
    try:
        result = sensitivity(model, samples=samples)
    except SettingError as error:
        return {"method": "", "notes": [f"They were not computed: {error}"], "outputs": []}
    indices = {name: result.sel(output=name) for name in names}
    outputs = [(name, index_rows(own), figures.indices_along(own)) for name, own in indices.items()]
    notes = result.attrs["notes"].splitlines()
    return {"method": result.attrs["method"], "notes": notes, "outputs": outputs}


def _recorded(model: Emulator) -> dict[str, Any]:
    """What the template recorded.html shows."""
    checks = []
    for check in model.card.checks:
        bars = {
            name: verdicts.error_bars(own).within(part_covered(check))
            for name, own in check["errors"].items()
            if "worst_pull" in own
        }
        checks.append(check | {"headline": check_headline(check), "bars": bars})
    claimed = {name: figures.claimed_errors(model, model.output(name)) for name in model.error_bars}
    return {"checks": checks, "claimed": claimed}


def _measured(review: Review, with_curve: bool | None) -> dict[str, Any]:
    """What the template measured.html shows."""
    result = review.validation
    curve, no_curve = None, ""
    if with_curve or (with_curve is None and review.has_quick_curve):
        try:
            curve = review.curve()
        except DatasetError as error:
            no_curve = f"There is no learning curve: {error}."
    return {
        "review": review,
        "result": result,
        "advice": ADVICE,
        "two_fidelities": not review.table.highest_fidelity().all(),
        "curve": curve,
        "no_curve": no_curve,
        "sections": [
            _section(review, output, curve) for output in track(result.truth.outputs, "drawing")
        ],
    }


def _section(review: Review, output: Output, curve: "xr.Dataset | None") -> dict[str, Any]:
    """All that the page says of one output."""
    result, name = review.validation, output.name
    errors = np.abs(result.errors(name)).reshape(len(result.truth), -1)
    rms = np.sqrt(np.nanmean(errors**2, axis=1))
    worst_first = np.argsort(-rms)
    rows = worst_first[np.sort(np.unique(result.groups[worst_first], return_index=True)[1])]
    odd = rows_of(result.truth, review.outliers)

    space, points = result.cover.space, result.cover.points[rows]
    # These are generators, so only those that the template asks for are drawn.
    pictures: dict[str, Any] = {
        "parameters": figures.against_parameters(
            space, points, rms[rows], "rms error [%]", odd[rows]
        ),
        "axes": figures.against_axes(result, output),
        "worst": figures.residuals(result, output, list(rows[:_WORST_DRAWN])),
        "coverage": figures.coverage(result, output),
    }
    pulls = np.abs(result.pulls(name)) if name in result.sigmas else None
    more = None
    if curve is not None:
        more, pictures["curve"] = _learning(review, curve.sel(output=name), name)

    stated = result.truth.space.stated(result.truth.points)
    worst = [
        {
            "run": result.truth.ids[row],
            "odd": odd[row],
            "rms": rms[row],
            "worst": np.nanmax(errors[row]),
            "pull": None if pulls is None else np.nanmax(pulls[row]),
            "point": assignments({key: column[row] for key, column in stated.items()}),
        }
        for row in rows[:_WORST_LISTED]
    ]
    return {"output": output, "more_runs": more, "worst": worst, "pictures": pictures}


def _learning(review: Review, curve: "xr.Dataset", name: str) -> tuple[verdicts.Verdict, "Figure"]:
    """Whether more runs would help one output, and its learning curve."""
    runs = review.model.card.runs
    itself = None
    if not review.crossed and review.table.highest_fidelity().all():
        itself = (runs, review.validation.figures[name]["mean_abs"])
    # A card counts the cheap runs too, and the curve only the expensive ones.
    cheap = count_runs(review.table) - len(testable_groups(review.table)[1])
    verdict = more_runs(curve, runs - cheap).within(review.validation.part)
    return verdict, figures.learning(curve, itself)
