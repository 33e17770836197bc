"""The paper's six figures, and one for its section 7. Each is a function of the study."""

import numpy as np
from matplotlib import colormaps
from matplotlib.figure import Figure
from plans import DATASETS, LEARNERS, REDSHIFTS

import emulib

K, SIGMA = "k [1/Mpc]", "$\\sigma$ of the error [%]"
SPLITS = {"by cosmology": "run", "by row": "cell"}
COLOURS = {"SEMPS": "C1", "default": "C3", "Halofit": "C0", "coyote": "C2"}
PARAMETERS = {
    "ommh2": r"$\Omega_m h^2$",
    "ombh2": r"$\Omega_b h^2$",
    "sigma8": r"$\sigma_8$",
    "ns": "$n_s$",
    "h": "$h$",
    "w0": "$w$",
}


def new_figure(layout, height, **options):
    """As wide as a page of the docs, with a panel for each letter of `layout`."""
    figure = Figure(figsize=(7.5, height), dpi=130, layout="constrained")
    panels = figure.subplot_mosaic(layout, **options)
    for panel in panels.values():
        panel.grid(alpha=0.25)
    return figure, [panels[letter] for letter in sorted(panels)]


def band(panel, errors, name, widths=(1, 2)):
    """The mean over the cosmologies, and so many standard deviations about it."""
    mean, sigma = 100 * errors.mean("sample"), 100 * errors.std("sample")
    for width in widths:
        low, high = mean - width * sigma, mean + width * sigma
        panel.fill_between(errors.k, low, high, color=COLOURS[name], alpha=0.25, linewidth=0)
    panel.semilogx(errors.k, mean, color=COLOURS[name], linewidth=1.2, label=name)


def settings(study):
    figure, (*top, whole, rows) = new_figure("AABBCC;DDDEEE", 7.2, height_ratios=(1, 1.35))
    for panel, learner in zip(top, LEARNERS, strict=True):
        panel.set_prop_cycle(color=["k", "tab:purple"])
        emulib.plot_curves({name: study.sweep(learner, by) for name, by in SPLITS.items()}, panel)
        panel.set(title=learner, ylabel=SIGMA if panel is top[0] else "")
        panel.tick_params(axis="x", labelsize="x-small")
        panel.get_legend().remove()
    figure.legend(
        *top[0].get_legend_handles_labels(), loc="outside upper center", ncols=4, frameon=False
    )
    emulib.plot_curves(
        {learner: study.curve(learner, "run") for learner in (*LEARNERS, "default")}, whole
    )
    emulib.plot_curves({learner: study.curve(learner, "cell") for learner in LEARNERS}, rows)
    highest = max(panel.get_ylim()[1] for panel in (whole, rows))
    whole.set(title="split by cosmology", xlabel="training cosmologies", ylabel=SIGMA)
    rows.set(title="split by row", xlabel="training rows [thousands]", ylabel="")
    rows.sharey(whole)
    # The default's error on its own runs is far below all else, and runs off the foot.
    whole.set_ylim(50 * study.curve("default", "run").held_out.min(), highest)
    for panel in (whole, rows):
        panel.get_legend().remove()
    whole.yaxis.set_major_formatter("{x:g}")
    handles, labels = whole.get_legend_handles_labels()
    figure.legend(handles[:4], labels[:4], loc="outside lower center", ncols=4, frameon=False)
    return figure


def matrix(study):
    figure, panels = new_figure("A;B", 10.5)
    for panel, learner in zip(panels, ("boosting", "default"), strict=True):
        emulib.plot_matrix(study.matrix(learner).sel(test=list(DATASETS)), panel)
        panel.set_title(
            {"boosting": "The paper's boosting", "default": "The default emulator"}[learner]
        )
    return figure


def er100(study):
    figure, (*pairs, spectra) = new_figure("AD;BD;CD", 5.6, width_ratios=(1, 1.7))
    points, k, names = study.cosmologies("ER100"), np.geomspace(0.001, 8.569, 400), list(PARAMETERS)
    power = study.reference.power(k, 0.0, **points)
    for rows, colour, label in (
        (slice(38), "C0", "E38, the source's nodes"),
        (slice(38, None), "C1", "random"),
    ):
        for panel, x, y in zip(pairs, names[::2], names[1::2], strict=True):
            panel.plot(points[x][rows], points[y][rows], ".", color=colour)
            panel.set(xlabel=PARAMETERS[x], ylabel=PARAMETERS[y])
        spectra.loglog(k, power[rows].T, color=colour, linewidth=0.5, alpha=0.6)[0].set_label(label)
    spectra.set(xlabel=K, ylabel="P(k) at z = 0 [Mpc³]")
    for line in spectra.legend().get_lines():
        line.set(linewidth=2, alpha=1)
    return figure


def prediction_time(study):
    figure, (panel,) = new_figure("A", 4.2)
    seconds = study.timings().seconds
    for model in seconds.model.values:
        for length, style in zip(seconds.length.values, ("o:", "s--", "^-"), strict=True):
            line = seconds.sel(model=model, length=length)
            panel.loglog(
                line.queries,
                line,
                style,
                color=COLOURS[model],
                markersize=4,
                label=f"{model}, {length} k",
            )
    panel.plot(500, 1, "k*", markersize=11, label="the paper: 500 in 1 s")
    panel.set(xlabel="spectra, one call each", ylabel="CPU time [s]")
    figure.legend(loc="outside right upper", frameon=False)
    return figure


def redshifts(study):
    figure, panels = new_figure("AB;CD;EF", 6.5, sharex=True, sharey=True)
    for panel, (z, name) in zip(
        panels, [(z, name) for z in REDSHIFTS for name in ("E38", "R100-1")], strict=True
    ):
        for model in ("SEMPS", "default"):
            band(panel, study.errors(name).error.sel(model=model, z=z), model)
        panel.set(xlabel=K, ylabel="error [%]")
        panel.set_title(
            f"{name}, {'in training' if name == 'E38' else 'held out'}, z = {z:g}",
            fontsize="medium",
        )
        panel.label_outer()
    title = "(true - predicted) / true: the mean, with 1 and 2 standard deviations"
    figure.legend(
        *panels[0].get_legend_handles_labels(), loc="outside upper center", ncols=2, title=title
    )
    return figure


def against_halofit(study):
    figure, (top, bottom) = new_figure("A;B", 5.8, sharex=True)
    errors = {"Halofit": study.halofit().error}
    for model in ("SEMPS", "default"):
        errors[model] = study.errors("R100-1").error.sel(model=model, z=0)[: len(errors["Halofit"])]
    for name, error in errors.items():
        band(top, error, name, widths=[1])
        bottom.loglog(error.k, 100 * np.sqrt((error**2).mean("sample")), color=COLOURS[name])
    top.set(ylabel="error [%]", title="R100-1 at z = 0: the mean, with one standard deviation")
    top.legend(ncols=3)
    bottom.set(xlabel=K, ylabel="rms error [%]")
    bottom.yaxis.set_major_formatter("{x:g}")
    return figure


def smoothing(study):
    figure, (error, wiggles, noise, kept) = new_figure("AB;CD", 6.2)
    result = study.smoothing()
    semps, binned = result.sel(model="SEMPS"), result.drop_sel(bins=0)
    wiggles.semilogx(result.k_wavy, 100 * result.true_wiggles, "k", linewidth=2, label="true")
    for bins, colour, width in (
        (0, "C1", 0.7),
        (80, colormaps["viridis"](0.6), 1.2),
        (20, "C0", 1.5),
    ):
        line = dict(color=colour, linewidth=width, label=f"{bins} bins" if bins else "SEMPS")
        error.semilogx(result.k, 100 * semps.first_error.sel(bins=bins), **line)
        wiggles.semilogx(result.k_wavy, 100 * semps.first_wiggles.sel(bins=bins), **line)
    error.set(xlabel=K, ylabel="error [%]", title="One held-out cosmology, z = 0")
    wiggles.set(xlabel=K, ylabel="wiggle in P [%]", title="Its baryon wiggles")
    wiggles.set_xticks([0.03, 0.05, 0.1, 0.2, 0.3], ["0.03", "0.05", "0.1", "0.2", "0.3"])
    figure.legend(
        *wiggles.get_legend_handles_labels(), loc="outside upper center", ncols=4, frameon=False
    )

    lines = [
        (noise, "SEMPS", "sigma", "the whole error", "k"),
        (noise, "SEMPS", "noise", "noise above 0.5/Mpc", "C1"),
    ]
    lines += [(kept, model, "kept", model, COLOURS[model]) for model in ("SEMPS", "default")]
    for panel, model, name, label, colour in lines:
        panel.semilogx(
            binned.bins, 100 * binned[name].sel(model=model), "o-", color=colour, label=label
        )
        panel.axhline(100 * result[name].sel(model=model, bins=0), color=colour, linestyle=":")
    noise.set(ylabel=SIGMA, title="The error of SEMPS", ylim=(0, None))
    kept.set(ylabel="amplitude kept [%]", title="The wiggles")
    for panel in (noise, kept):
        panel.plot([], [], ":", color="0.4", label="not smoothed")
        panel.set_xticks(binned.bins, binned.bins.values)
        panel.set_xlabel("bins in ln k")
        panel.legend(fontsize="small")
    for panel in (wiggles, noise, kept):
        panel.set_xticks([], minor=True)
    return figure


FIGURES = {
    "1-settings": settings,
    "2-matrix": matrix,
    "3-er100": er100,
    "4-time": prediction_time,
    "5-redshifts": redshifts,
    "7-smoothing": smoothing,
    "6-halofit": against_halofit,  # last, since it alone needs CAMB
}
