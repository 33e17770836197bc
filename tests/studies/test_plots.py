import numpy as np
import pytest
import xarray as xr

import emulib
from emulib_backends.learners import NearestNeighbours, Polynomial
from toy_suites import design, polynomial, runs

DATA, TEST = runs(design(40), noise=0.01), runs(design(10, 1), noise=0.01)


def drawn(figure):
    figure.draw_without_rendering()
    return figure.axes[0]


def test_a_sweep_is_drawn_in_order_in_per_cent_with_both_errors():
    result = emulib.sweep(polynomial(), "degree", [3, 1, 2], DATA, statistic="rms")
    panel = drawn(emulib.plot_curves(result))
    assert (panel.get_xlabel(), panel.get_ylabel()) == ("degree", "rms error [%]")
    for line, name in zip(panel.lines, ("held_out", "in_sample"), strict=False):
        np.testing.assert_allclose(
            line.get_ydata(), 100 * result[name].sel(output="x", degree=[1, 2, 3])
        )


def test_names_stay_text_and_an_error_of_zero_is_drawn():
    learners = {r"$\bad{$": NearestNeighbours(1), "smooth": Polynomial()}
    result = emulib.sweep(polynomial(), "learner", learners, DATA)
    panel = drawn(emulib.plot_curves({r"$\worse{$": result, "none": xr.zeros_like(result)}))
    assert len(panel.get_legend().texts) == 4


def test_a_matrix_has_training_sets_as_rows_and_frames_what_is_shared():
    result = emulib.cross_matrix(polynomial(), {"a": DATA}, {"a": DATA, "b": TEST})
    panel = drawn(emulib.plot_matrix(result))
    assert [float(text.get_text()) for text in panel.texts] == pytest.approx(
        100 * result.error[0, 0].values, rel=0.06
    )
    assert (panel.get_ylabel(), len(panel.patches)) == ("training set", 1)
    assert len(drawn(emulib.plot_matrix(result, variable="held_out")).texts) == 1


def test_the_split_is_drawn_as_bars_or_along_a_dimension():
    result = emulib.bias_variance(polynomial(), DATA, TEST, sets=2)
    heights = [bar.get_height() for bar in drawn(emulib.plot_bias_variance(result)).patches]
    assert heights == [
        result[name].item() for name in ("held_out", "in_sample", "bias_squared", "variance")
    ]
    panel = drawn(
        emulib.plot_bias_variance(emulib.bias_variance(polynomial(), DATA, TEST, sets=2, along="t"))
    )
    assert (panel.get_xlabel(), panel.get_ylabel()) == ("t [s]", "mean square error [(ln x)²]")


def test_results_that_do_not_fit_a_plot_are_refused():
    swept, curve = (
        emulib.sweep(polynomial(), "degree", [1], DATA),
        emulib.learning_curve(polynomial(), DATA, folds=1),
    )
    split = emulib.bias_variance(polynomial(), DATA, TEST, sets=2, along="t")
    for plot, result, options, message in [
        (emulib.plot_curves, {"a": swept, "b": curve}, {}, "one dimension and one statistic"),
        (emulib.plot_curves, swept, {"output": "y"}, "not among"),
        (emulib.plot_curves, split, {}, "plot_bias_variance"),
        (emulib.plot_matrix, swept, {}, "needs a result with error"),
        (emulib.plot_bias_variance, xr.concat([split] * 2, "again"), {}, "runs over"),
    ]:
        with pytest.raises(emulib.SettingError, match=message):
            plot(result, **options)
