"""Intervals, verdicts and tables."""

from dataclasses import replace
from itertools import permutations

import numpy as np
import pandas as pd
import pytest
from helpers import REPOSITORY
from matplotlib.figure import Figure
from scipy import stats as reference

from clrepro import UserError
from clrepro.report import kendall, plots, stats, summary, tables
from clrepro.report.claims import claims, findings, number_verdict
from clrepro.report.measures import MEASURES
from clrepro.report.overview import overview
from clrepro.report.papers import Printed
from clrepro.report.results import Cell, Results
from clrepro.report.stats import Sample
from clrepro.runs.plan import Plan

A, B = [70.0, 74.0, 73.0, 79.0], [68.0, 69.0, 72.5]


def cell(label, scores, stream="same", **fields):
    """None stands for a diverged run."""
    records = [
        {
            "seed": seed,
            "status": "diverged" if score is None else "ok",
            "accuracy": [[(score or 0) / 100]],
            "provenance": {"stream": f"{stream} {seed}"},
        }
        for seed, score in enumerate(scores)
    ]
    plain = {"sweep": {}, "settings": {}, "departures": {}, "seeds": 10, "files": []}
    return Cell(benchmark="split-cifar", label=label, records=records, **plain | fields)


def table3(*cells, profile="paper"):
    return Results("nccl_table3_ccll", profile, ["split-cifar"], list(cells), {}, {})


def verdict(results, claim="nccl-beats-ccll"):
    return next(finding for finding in findings(results) if finding.claim.id == claim).verdict


def test_intervals_equal_scipys():
    mean = stats.mean_interval(Sample.of(A))
    assert (mean.low, mean.high) == pytest.approx(reference.ttest_1samp(A, 0).confidence_interval())
    welch = stats.welch_interval(Sample.of(A), Sample.of(B), 0.9)
    expected = reference.ttest_ind(A, B, equal_var=False).confidence_interval(0.9)
    assert (welch.low, welch.high) == pytest.approx(expected)
    ratio = stats.variance_ratio_interval(Sample.of(A), Sample.of(B))
    assert ratio.estimate == pytest.approx(np.var(A, ddof=1) / np.var(B, ddof=1))
    assert reference.f(3, 2).cdf(ratio.estimate / ratio.low) == pytest.approx(0.975)
    assert reference.f(3, 2).cdf(ratio.estimate / ratio.high) == pytest.approx(0.025)


@pytest.mark.parametrize(
    ("mean", "n", "expected"),
    [
        (71, 10, "matches"),
        (72, 10, "inconclusive"),
        (73, 10, "higher"),
        (67, 10, "lower"),
        (70, 2, "too few runs"),
        (float("nan"), 0, "not run"),
    ],
)
def test_a_number_against_the_papers(mean, n, expected):
    assert number_verdict(Sample(mean, 0.5, n), Printed(70, 0.5, 10, "")) == expected


@pytest.mark.parametrize(
    ("ours", "theirs", "expected"),
    [
        ([51, 61.1, 71], [50, 60, 70], "supported"),  # only pairing can tell
        ([50, 60, 70], [51, 61.1, 71], "contradicted"),
        ([51, 59, 71], [50, 60, 70], "inconclusive"),
        ([51, 61.1, 71, None], [50, 60, 70, 70], "inconclusive"),
        ([51, 61.1, 71, 70], [50, 60, 70, None], "supported"),
        ([90, 91], [50, 50], "too few runs"),
        ([90, 91, 92], [], "not run"),
    ],
)
def test_beats(ours, theirs, expected):
    assert verdict(table3(cell("nccl", ours), cell("ccll", theirs))) == expected


def test_beating_all_needs_every_pair():
    def against(ctn):
        weak = [cell(name, [50, 51, 50]) for name in ("gem", "agem", "mer", "mir")]
        cells = [cell("nccl", [60, 60, 61]), cell("ctn", ctn), *weak]
        results = Results("nccl_table2_benchmarks", "paper", ["split-cifar"], cells, {}, {})
        own = (f for f in findings(results) if f.benchmark == "split-cifar")
        return next(finding for finding in own if finding.claim.id == "nccl-best").verdict

    found = [against(ctn) for ctn in ([50, 50, 50], [59, 61, 61], [70, 70, 70])]
    assert found == ["supported", "inconclusive", "contradicted"]


@pytest.mark.parametrize(
    ("ctn", "expected"),
    [
        ([50, 50, 50], ["Split CIFAR-100", "", "", "3"]),
        ([59, 61, 61], ["", "Split CIFAR-100 vs CTN", "", "3"]),
        ([70, 70, 70], ["", "", "Split CIFAR-100 vs CTN", "3"]),
        ([70, 70], ["", "Split CIFAR-100 (too few runs)", "", "2–3"]),
    ],
)
def test_the_overview_files_a_benchmark_under_its_verdict(ctn, expected):
    weak = [cell(name, [50, 51, 50]) for name in ("gem", "agem", "mer", "mir")]
    cells = [cell("nccl", [60, 60, 61]), cell("ctn", ctn), *weak]
    results = Results("nccl_table2_benchmarks", "paper", ["split-cifar"], cells, {}, {})
    rows = overview([results], ours=False).to_numpy().tolist()
    assert rows == [["NCCL beats every online baseline", *expected]]
    assert overview([results], ours=True).empty


def test_pairing_refuses_different_streams():
    with pytest.raises(UserError, match="saw different tasks"):
        verdict(table3(cell("nccl", A), cell("ccll", B, stream="other")))


@pytest.mark.parametrize(("profile", "departures"), [("demo", {}), ("paper", {"tasks": 3})])
def test_reduced_runs_get_no_verdict(profile, departures):
    results = table3(cell("nccl", A, departures=departures), cell("ccll", B), profile=profile)
    assert "Not a replication" in results.caveat
    assert verdict(results) == ""
    assert set(summary.summary(results)["verdict"]) == {""}


@pytest.mark.parametrize(
    ("second", "expected"),
    [([70], "NCCL, 1 diverged in (a)"), ([70, None], "NCCL, 1 diverged"), ([], "NCCL, 1 diverged")],
)
def test_a_legend_lists_a_method_once(second, expected):
    figure = Figure()
    for ax, title, scores in zip(figure.subplots(2), "ab", ([70, None], second), strict=True):
        ax.set_title(f"({title}) Panel")
        plots.band(ax, cell("nccl", scores), [1], [[70]])
    plots.legend(figure)
    assert [text.get_text() for text in figure.legends[0].texts] == [expected]


def test_diverged_runs_are_counted_and_never_averaged():
    results = table3(cell("nccl", [70, None, 80]), cell("ccll", [None]), cell("ccll/trained", []))
    table = tables.beside_the_paper(results, ["acc"])
    assert table["n"].tolist() == ["2 + 1 diverged", "0 + 1 diverged", "0"]
    assert table["ACC"].tolist() == ["75.00 ± 7.07", "diverged", "not run"]
    row = summary.summary(results).iloc[0]
    assert (row["n"], row["diverged"], row["mean"], row["paper"]) == (2, 1, 75, 74.39)


def test_every_claim_names_cells_that_the_experiments_have():
    planned = Plan.read("paper", REPOSITORY / "params.yaml").cells
    for claim in claims():
        have = {(c.benchmark, c.label) for c in planned[claim.experiment]}
        labels = [name.split()[0] for name in (claim.a, *claim.b)]
        assert {(b, label) for b in claim.benchmarks for label in labels} <= have, claim.id
        assert set(claim.metrics) <= set(MEASURES)
    assert len({claim.id for claim in claims()}) == len(claims())


def test_a_claims_text_and_benchmark_tell_it_from_every_other():
    """The README's table shows nothing else of a claim."""
    shown = [(claim.text, benchmark) for claim in claims() for benchmark in claim.benchmarks]
    assert len(set(shown)) == len(shown)


def test_measures_of_alpha_by_hand():
    record = {"traces": {"alpha": [[1, 2, 3], [4, 4, 4]]}}
    assert MEASURES["alpha_rise"].of(record) == (2 / 2 + 0) / 2
    assert MEASURES["alpha_span"].of(record) == 4


def test_text_stays_text_in_tables():
    table = pd.DataFrame({"A_b": [r"[50% & $x|y$ \in #1", "1 ± 2"]})
    lines = tables.latex(table, note="a_b").splitlines()
    assert lines[2] == r"A\_b \\"
    assert lines[4] == r"{[}50\% \& \$x\textbar{}y\$ \textbackslash{}in \#1 \\"
    assert lines[5:8] == [r"1 $\pm$ 2 \\", r"\bottomrule", r"\multicolumn{1}{l}{a\_b} \\"]
    assert r"x\|y" in tables.markdown(table)


def test_sampled_kendall_tau_has_the_distribution_of_real_permutations():
    exact = [reference.kendalltau(range(4), order).statistic for order in permutations(range(4))]
    values, counts = np.unique(np.round(exact, 6), return_counts=True)
    found, hits = np.unique(kendall.sample_tau(4, 100_000).round(6), return_counts=True)
    np.testing.assert_allclose(found, values)
    np.testing.assert_allclose(hits / 100_000, counts / 24, atol=0.005)
    assert kendall.exact_sd(4) == pytest.approx(np.std(exact))


@pytest.mark.parametrize(
    ("worst", "limits", "notes"),
    [(80, (79.9, 82.1), []), (38, (57, 85), ["Cut: GEM, memory 100, with seeds from 38 to 82%."])],
)
def test_a_wide_band_is_cut_and_named(worst, limits, notes):
    scores = {50: [82, 82], 100: [worst, 82]}
    cells = [cell("gem", s, sweep={"memory": m}, settings={"memory": m}) for m, s in scores.items()]
    ax = Figure().subplots()
    plots.sweep(ax, cells, "memory", "acc")
    assert plots.frame_means(ax, cells, "acc") == notes
    assert ax.get_ylim() == pytest.approx(limits, abs=0.5)


def test_a_sweep_passes_over_sizes_not_run_and_breaks_at_a_divergence():
    scores = {50: [60, 62, 64], 100: [], 150: [70], 200: [None], 250: [72]}
    cells = [cell("gem", s, sweep={"memory": m}, settings={"memory": m}) for m, s in scores.items()]
    ax = Figure().subplots()
    numbers = plots.sweep(ax, cells, "memory", "acc")
    line = [[50, 62], [150, 70], [200, np.nan], [250, 72]]
    np.testing.assert_allclose(ax.lines[0].get_xydata(), line)
    np.testing.assert_allclose(ax.collections[-1].get_segments(), [[[50, 60], [50, 64]]])
    assert list(numbers["n"]) == [3, 0, 1, 0, 1]


@pytest.mark.parametrize(
    ("cifar", "pmnist", "sentence"),
    [
        ([0], [0], ""),
        ([1], [0], "1 seed each."),
        ([3, 1], [1, 2, 3], "1 to 3 seeds each."),
        ([3, 1, 0], [10, 10], "Seeds: 1 to 3 on Split CIFAR-100, 10 on pMNIST."),
    ],
)
def test_seeds_are_counted_by_benchmark_where_they_differ(cifar, pmnist, sentence):
    cells = [cell("er", [70] * n) for n in cifar]
    cells += [replace(cell("er", [70] * n), benchmark="pmnist") for n in pmnist]
    assert replace(table3(*cells), benchmarks=["split-cifar", "pmnist"]).seed_counts() == sentence
