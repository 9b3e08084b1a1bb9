"""What a sweep's figures show, against the sweep's own tables."""

import numpy as np
import pytest
from matplotlib.figure import Figure

import jaxlogreg
from jaxlogreg.report.curves import Curve, draw_by_step
from tests.helpers import problem
from tests.report.reading import axes_of, legend, scope, ticks

X, y = problem()
RATES = [10.0, 1e-4, 1e3, 0.1, 1.0, 0.01]


@pytest.fixture(scope="module")
def three_settings():
    return jaxlogreg.sweep(X, y, learning_rate=RATES, optimizer=["sgd", "adam"], l2=[1e-3, 1.0], epochs=20)


def test_every_rate_lies_in_the_zone_that_the_tables_give_it(three_settings):
    axes, trials = axes_of(three_settings), three_settings.trials.to_pandas()
    assert {"too small", "safe", "unstable", "diverged"} < set(legend(axes))
    for row, advice in enumerate(three_settings.rates.to_pylist()):
        assert ticks(axes.yaxis)[row] == f"{advice['optimizer']}, l2 {advice['l2']:g}"
        bands = [bars for bars in axes.containers if bars[0].get_center()[1] == pytest.approx(row)]
        for trial in trials[(trials.optimizer == advice["optimizer"]) & (trials.l2 == advice["l2"])].itertuples():
            rate = trial.learning_rate
            (zone,) = [bars.get_label()[1:] for bars in bands if 0 < rate - bars[0].get_x() < bars[0].get_width()]
            if trial.status in ("unstable", "diverged"):
                assert zone == trial.status
            else:
                assert zone == (
                    "too small" if rate < advice["low"] else "safe" if rate <= advice["high"] else "too large"
                )


def test_the_heat_map_is_one_named_slice_with_its_rates_in_order(three_settings):
    axes, chosen = axes_of(three_settings, "heat_map"), three_settings.best.details["settings"]
    assert f"slice at l2 {chosen['l2']:g}" in scope(axes)
    assert list(map(float, ticks(axes.xaxis))) == sorted(RATES)
    summary = three_settings.summary().to_pandas().query("l2 == @chosen['l2']")
    losses = summary.where(summary.status != "diverged").held_out_loss
    expected = summary.assign(loss=losses).pivot(index="optimizer", columns="learning_rate", values="loss")
    np.testing.assert_allclose(axes.images[0].get_array().filled(np.nan), expected.loc[ticks(axes.yaxis)])


def test_the_gap_figure_names_its_curves_and_draws_their_numbers(three_settings):
    axes, curves = axes_of(three_settings, "gap"), three_settings.curves.to_pandas()
    assert "Of 24 settings, this shows each optimizer's best" in scope(axes)
    (line,) = [line for line, name in zip(axes.lines, legend(axes), strict=True) if "(chosen)" in name]
    np.testing.assert_allclose(line.get_xydata(), curves[curves.trial == three_settings.best_trial][["step", "gap"]])


def test_when_every_trial_diverges_the_figure_is_the_blow_up():
    result = jaxlogreg.sweep(X, y, learning_rate=[30.0, 100.0], l2=0.1, epochs=3)
    assert result.figures == ["zones", "objective"]
    assert "under 30" in result.answer and "scale" not in result.answer
    axes, objective = axes_of(result, "objective"), np.array(result.curves["objective"])
    assert axes.get_ylim()[0] < np.log(2) and axes.get_ylim()[1] >= objective.max() > 1e6
    assert legend(axes) == ["rate 30 (diverged)", "rate 100 (diverged)"]


@pytest.mark.slow
def test_a_sweep_of_one_rate_shows_the_setting_that_was_swept():
    result = jaxlogreg.sweep(X, y, learning_rate=0.1, batch_size=[64, "full", 8], l2=0.01, epochs=5)
    axes, gaps = axes_of(result), result.gaps["late_gap"].to_pylist()
    assert (axes.get_xlabel(), ticks(axes.xaxis)) == ("batch_size", ["8", "64", "full"])
    assert axes.lines[0].get_ydata() == pytest.approx([gaps[2], gaps[0], gaps[1]])
    assert (result.save("saved") / "figures/learning_rates.png").read_bytes().startswith(b"\x89PNG")


def test_one_trial_that_stopped_early_shows_its_learning_curve_across_the_axes():
    result = jaxlogreg.sweep(X, y, learning_rate=0.5, l2=0.01, epochs=500, patience=2)
    axes, losses = axes_of(result), result.history["validation_loss"].to_pylist()
    assert axes.lines[0].get_ydata() == pytest.approx(losses)
    assert len(losses) <= axes.get_xlim()[1] < 1.3 * len(losses) < 100


def test_full_batch_descent_marks_its_critical_rate():
    result = jaxlogreg.sweep(X, y, learning_rate=[0.1, 1.0], batch_size="full", l2=[0.01, 1.0], epochs=5)
    axes = axes_of(result, "learning_rates")
    assert legend(axes)[-1].startswith("2/λmax")
    assert [line.get_xdata()[0] for line in axes.lines[-2:]] == result.gaps["critical_rate"].to_pylist()[:2]


def test_a_safe_band_claims_no_untried_rate_and_a_grid_that_missed_has_none():
    def safe_bands(rates):
        axes = axes_of(jaxlogreg.sweep(X, y, learning_rate=rates, batch_size="full", l2=0.01, epochs=300))
        return [bars[0] for bars in axes.containers if bars.get_label() == "_safe"], scope(axes)

    (lower, upper), _ = safe_bands([1e-3, 0.2, 3, 1e4])
    assert lower.get_x() + lower.get_width() < 0.4 and 1 < upper.get_x() < upper.get_x() + upper.get_width() < 5
    bands, said = safe_bands([1e-5, 1e-4])
    assert not bands and "The grid missed: try larger rates" in said


def test_every_setting_is_drawn_as_the_median_and_range_of_its_seeds():
    result = jaxlogreg.sweep(X, y, learning_rate=[0.1, 0.3], seed=[0, 1, 2], l2=0.01, epochs=5)
    axes, curves = axes_of(result, "gap"), result.curves.to_pandas()
    for number, (line, band) in enumerate(zip(axes.lines, axes.collections, strict=True)):
        gaps = curves[curves.trial // 3 == number].groupby("step").gap
        np.testing.assert_allclose(line.get_ydata(), gaps.median())
        assert set(band.get_paths()[0].vertices[:, 1]) == {*gaps.min(), *gaps.max()}


def test_a_trial_that_overflows_at_once_has_no_small_gap():
    result = jaxlogreg.sweep(X, y, learning_rate=[1e8, 1e3], l2=1.0, epochs=5)
    assert result.gaps["gap"][0].as_py() == np.inf and result.summary()["learning_rate"].to_pylist() == [1e3, 1e8]


def test_a_sweep_of_thresholds_shows_the_accuracy_that_chose_among_them():
    result = jaxlogreg.sweep(X, y, learning_rate=0.1, threshold=[0.2, 0.5, 0.9], epochs=5)
    assert axes_of(result).lines[0].get_ydata() == pytest.approx(result.trials["validation_accuracy"].to_pylist())


@pytest.mark.slow
def test_a_word_after_many_numbers_has_its_tick():
    result = jaxlogreg.sweep(X, y, learning_rate=0.1, batch_size=[2, 4, 8, 16, 32, 64, 128, "full"], epochs=1)
    axes = axes_of(result, "setting")
    assert ticks(axes.xaxis) == ["4", "16", "64", "full"] and list(axes.get_xticks()) == [1, 3, 5, 7]


@pytest.mark.parametrize("worst_seed", [5.0, 1e9])
def test_a_band_is_whole_or_is_said_to_be_cut_off(worst_seed):
    axes, median = Figure().subplots(), np.array([1, 0.5, 0.2])
    band = median, np.array([1, 2, worst_seed])
    said = draw_by_step(axes, [Curve("rate 1", np.arange(3), median, 0, band)], "objective")
    assert (axes.get_ylim()[1] < worst_seed) == (said == ["Values above 30 are cut off."])


def test_the_cross_of_an_overflow_has_its_curves_colour_on_shared_axes():
    axes = Figure().subplots()
    for last in (0.5, np.inf):
        draw_by_step(axes, [Curve(f"to {last}", np.arange(2), np.array([1, last]), 0)], "objective")
    first, second, cross = (line.get_color() for line in axes.lines)
    assert cross == second != first


@pytest.mark.slow
def test_the_axes_hold_the_range_of_the_seeds_or_say_that_they_do_not():
    result = jaxlogreg.sweep(X, y, learning_rate=[0.1, 1, 3], l2=[0.01, 0.1], seed=[0, 1, 2], batch_size=8, epochs=5)
    for name in ("learning_curves", "learning_rates"):
        axes = axes_of(result, name)
        heights = np.concatenate([band.get_paths()[0].vertices[:, 1] for band in axes.collections])
        low, high = axes.get_ylim()
        assert low < heights.min() and (heights.max() < high or "cut off" in scope(axes))
