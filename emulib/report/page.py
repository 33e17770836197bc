"""The report: one HTML page that needs no other file and no network."""

import base64
import io
from typing import TYPE_CHECKING, Any

import jinja2
import numpy as np

from emulib.data.outputs import Output
from emulib.emulator import Emulator
from emulib.errors import DatasetError, SettingError
from emulib.parts.settings import check_is_emulator
from emulib.planning.failures import Failures
from emulib.progress import track
from emulib.report import figures, verdicts
from emulib.report.failure_map import failure_map
from emulib.report.review import Review
from emulib.report.suspects import FEWEST_RUNS
from emulib.storage.atomic import PathLike, check_target, writing
from emulib.storage.datasets import Data
from emulib.training.held_out import count_runs
from emulib.training.splitting import testable_groups
from emulib.uncertainty.validation import percent
from emulib.version import __version__

if TYPE_CHECKING:
    import xarray as xr
    from matplotlib.figure import Figure

_WORST_LISTED = 8
_WORST_DRAWN = 3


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
    curve: bool = True,
    overwrite: bool = False,
) -> None:
    """Test a fitted model on other runs, or cross-validate it on its own, and write an HTML page of the findings.

    Without `data`, the page has only what the model recorded when it was trained. `curve=False`
    leaves out the learning curve, which takes about as long as training.
    """
    check_is_emulator(model)
    model.check_fitted()
    check_report(path, overwrite)
    write_page(
        model, None if data is None else Review.of(model, data, folds), path, curve, overwrite
    )


def write_page(
    model: Emulator, review: Review | None, path: PathLike, curve: bool, overwrite: bool
) -> None:
    """Write the page for a review, or without one for what the model recorded."""
    templates = jinja2.Environment(
        loader=jinja2.PackageLoader("emulib.report", "."),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    templates.filters |= {"percent": percent, "inline": _inline}
    content: dict[str, Any]
    if review is None:
        claimed = {
            name: figures.claimed_errors(model, model.output(name)) for name in model.error_bars
        }
        name, content = "recorded.html", {"claimed": claimed}
    else:
        name, content = "measured.html", _findings(review, curve)
    failures = Failures.of(model, None) if review is None else review.failures
    content |= {
        "failures": failures,
        "failure_map": failures and failures.region and failure_map(failures.region),
    }
    text = templates.get_template(name).render(model=model, version=__version__, **content)
    with writing(path, overwrite) as temporary:
        temporary.write_text(text, encoding="utf-8", errors="replace")


def _inline(figure: "Figure") -> str:
    figure.savefig(picture := io.BytesIO(), format="png", metadata={"Software": None})
    return "data:image/png;base64," + base64.b64encode(picture.getvalue()).decode()


def _findings(review: Review, with_curve: bool) -> dict[str, Any]:
    """What the template measured.html shows."""
    curve, no_curve = None, "The learning curve was left out on request."
    if with_curve:
        try:
            curve = review.curve()
        except DatasetError as error:
            no_curve = f"The model's settings can't be trained on these runs ({error})."
    truth = review.validation.truth
    sections = [
        _section(review, output, curve, no_curve) for output in track(truth.outputs, "drawing")
    ]
    return {
        "review": review,
        "summaries": [(section["output"].name, section["summary"]) for section in sections],
        "searched": len(truth) >= FEWEST_RUNS,
        "two_fidelities": not review.table.highest_fidelity().all(),
        "curve": curve,
        "sections": sections,
    }


def _section(
    review: Review, output: Output, curve: "xr.Dataset | None", no_curve: str
) -> dict[str, Any]:
    """All that the page says of one output."""
    result, name = review.validation, output.name
    truth, summary, by_run = result.truth, result.summary(name), result.along("sample", name)
    rows = {str(run): row for row, run in enumerate(truth.ids)}
    marked = [rows[suspect.run] for suspect in review.suspects]
    order = np.argsort(-by_run.rms.values)[:_WORST_LISTED].tolist()
    pictures = {
        "parameters": figures.against_parameters(
            truth.space.names, truth.points, by_run.rms.values, "rms error of a run [%]", marked
        )
    }
    if output.axes:
        drawn = list(
            dict.fromkeys([rows[s.run] for s in review.suspects if s.output == name] + order)
        )[:_WORST_DRAWN]
        pictures |= {
            "axes": figures.against_axes(result, output),
            "worst": figures.residuals(result, output, drawn),
        }
    pulls = None
    if name in result.sigmas:
        pictures["coverage"] = figures.coverage(result, output)
        pulls = np.sqrt(np.nanmean(result.pulls(name).reshape(len(truth), -1) ** 2, axis=1))
    more = verdicts.Verdict("Not measured.", no_curve)
    if curve is not None:
        own, runs = curve.sel(output=name), review.model.card.runs
        comparable = not review.crossed and review.table.highest_fidelity().all()
        pictures["curve"] = figures.learning(
            own, (runs, summary["mean_abs"]) if comparable else None
        )
        # A card counts the cheap runs too, and the curve only the expensive ones.
        more = verdicts.more_runs(
            own, runs - count_runs(review.table) + len(testable_groups(review.table)[1])
        )
    worst = [
        {
            "run": truth.ids[row],
            "suspect": row in marked,
            "rms": float(by_run.rms[row]),
            "worst": float(by_run.worst[row]),
            "pull": None if pulls is None else pulls[row],
            "point": truth.points[row],
        }
        for row in order
    ]
    return {
        "output": output,
        "summary": summary,
        "coverage": result.bars_verdict(name),
        "more_runs": more,
        "worst": worst,
        "pictures": pictures,
    }
