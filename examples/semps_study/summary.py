"""The study's numbers as text: those that docs/papers.md sets beside the paper's claims."""

import numpy as np
import pandas as pd
from experiments import CONTROL, joined
from plans import LEARNERS

EVERY = (*LEARNERS, "default")


def rms(errors, dim=None):
    return np.sqrt((errors**2).mean(dim))


def tables(study):
    """Titles, and tables of percentages."""
    on_r100 = joined({learner: study.on_r100(learner) for learner in EVERY}, "learner").squeeze(
        drop=True
    )
    yield (
        "sigma, trained on R100-1 and tested on R100-2",
        on_r100[["held_out", "in_sample"]].to_dataframe(),
    )
    for learner in LEARNERS:
        splits = joined(
            {"by row": study.sweep(learner, "cell"), "by cosmology": study.sweep(learner, "run")},
            "split",
        )
        yield (
            f"sigma of the {learner}, by its setting",
            splits.squeeze("output", drop=True).to_dataframe().unstack().T,
        )
    for by, name, learners in (
        ("cell", "thousands of rows", LEARNERS),
        ("run", "cosmologies", EVERY),
    ):
        curves = {
            learner: study.curve(learner, by).held_out.sel(output="power") for learner in learners
        }
        yield f"held-out sigma, by training {name}", joined(curves, "learner").to_pandas()
    for learner in ("boosting", "default"):
        matrix = study.matrix(learner).sel(output="power")
        yield (
            f"sigma of {learner} on all runs; {CONTROL} is a control for E38",
            matrix.error.to_pandas(),
        )
        yield (
            "the same on the runs not in training",
            matrix.held_out.sel(test=["ER50", "ER100", "ER1000"]).to_pandas(),
        )
    source = {learner: study.on_source(learner) for learner in ("boosting", "default")}
    yield (
        "trained on ER100, and tested on the source's own r100.nc",
        joined(source, "learner").to_dataframe(),
    )

    for name in ("E38", "R100-1"):
        error = study.errors(name).error
        figures = {"mean": error, "within 5%": abs(error) < 0.05, "within 10%": abs(error) < 0.1}
        figures = {key: values.mean(("sample", "k")) for key, values in figures.items()}
        by_k = error.std("sample")
        figures |= {
            "sigma": error.std(("sample", "k")),
            "least at a k": by_k.min("k"),
            "most at a k": by_k.max("k"),
        }
        yield f"errors on {name}", joined(figures, "figure").to_series().unstack("figure")

    errors = {"Halofit": study.halofit().error}
    for model in ("SEMPS", "default"):
        errors[model] = study.errors("R100-1").error.sel(model=model, z=0)[: len(errors["Halofit"])]
    spans = {
        "k < 0.1": slice(0, 0.1),
        "0.1 < k < 1": slice(0.1, 1),
        "k > 1": slice(1, 10),
        "k > 0.1": slice(0.1, 10),
    }
    by_span = {
        span: {name: float(rms(e.sel(k=k))) for name, e in errors.items()}
        for span, k in spans.items()
    }
    yield "rms error on R100-1 at z = 0, with k in 1/Mpc", pd.DataFrame(by_span)
    yield (
        "smoothing; 0 bins is none",
        study.smoothing()[["sigma", "noise", "mean_over_k", "kept"]].to_dataframe(),
    )


def summary(study):
    parts = [f"The {study.plan.name} study. Errors are relative, and in per cent."]
    if study.plan.name == "quick":
        parts[0] += " Its sets and models are cut down, so these are not the paper's experiments."
    parts += [
        f"{title}\n{(100 * table).to_string(float_format='{:.3g}'.format)}"
        for title, table in tables(study)
    ]
    seconds = study.timings().seconds.isel(queries=-1)
    parts.append(
        f"CPU seconds for {int(seconds.queries)} spectra, by the length of "
        f"k\n{seconds.to_pandas().round(4)}"
    )
    return "\n\n".join(parts) + "\n"
