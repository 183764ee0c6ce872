"""Intervals, verdicts and tables."""

import numpy as np
import pandas as pd
import pytest
from helpers import REPOSITORY
from scipy import stats as reference

from clrepro import UserError
from clrepro.notebook import Page
from clrepro.report import documents, formats, frames, stats, style, tables, verdicts
from clrepro.report.claims import judge, number_verdict, read_claims
from clrepro.report.stats import Sample
from clrepro.runs.experiments import Plan

A, B = [70.0, 74.0, 73.0, 79.0], [68.0, 69.0, 72.5]
TABLE2, TABLE3 = "nccl_table2_benchmarks", "nccl_table3_ccll"


def runs_of(experiment=TABLE3, caveat="", **scores):
    """None stands for a diverged run."""
    shared = {"experiment": experiment, "caveat": caveat, "sweep": "", "benchmark": "split-cifar"}
    rows = [
        shared
        | {"label": label, "method": label, "title": label.upper(), "benchmark_title": "CIFAR"}
        | {"seed": seed, "acc": acc, "status": "diverged" if acc is None else "ok"}
        | {"stream_digest": str(seed)}
        for label, values in scores.items()
        for seed, acc in enumerate(values)
    ]
    frame = pd.DataFrame(rows, columns=frames.NAMES + frames.COLUMNS["runs"])
    return frame.astype(dict.fromkeys(frames.MEASURES, float))


def finding(runs, claim="nccl-beats-ccll"):
    judged = judge(runs, [TABLE2, TABLE3])
    return judged.query("claim == @claim and benchmark == 'split-cifar' and metric == 'acc'")


def verdict(runs, claim="nccl-beats-ccll"):
    return finding(runs, claim).claim_verdict.iloc[0]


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
    assert number_verdict(Sample(mean, 0.5, n), {"mean": 70, "sd": 0.5, "n": 10}) == expected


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
    assert verdict(runs_of(nccl=ours, ccll=theirs)) == expected


@pytest.mark.parametrize(
    ("ctn", "word", "place"),
    [
        ([66, 66, 66], "supported", "CIFAR"),
        ([69, 71, 71], "inconclusive", "CIFAR vs CTN"),
        ([80, 80, 80], "contradicted", "CIFAR vs CTN"),
        ([80, 80], "too few runs", "CIFAR vs CTN"),
        ([64.6, 64.6, 64.6], "supported", "CIFAR ⚑"),  # the paper has 68.62
    ],
)
def test_beating_all_needs_every_pair_and_a_weak_baseline_is_flagged(ctn, word, place):
    others = dict.fromkeys(("gem", "agem", "mer", "mir"), (60, 61, 60))
    own = finding(runs_of(TABLE2, nccl=[70, 70, 71], ctn=ctn, **others), "nccl-best")
    row = verdicts.grid(own).iloc[0]
    assert [(words, row[words]) for words in verdicts.GRID if row[words]] == [
        (words, place) for words in verdicts.GRID if word in words
    ]
    assert ("below the paper's ACC: CTN by 4.0" in verdicts.explain(own)) == ("⚑" in place)


def test_a_verdict_quotes_the_comparison_that_suits_the_claim_least():
    others = dict.fromkeys(("gem", "agem", "mer"), (60, 61, 60))
    runs = runs_of(TABLE2, nccl=[70, 70, 70], mir=[67, 69, 71], ctn=[69, 72, 75], **others)
    text = verdicts.explain(finding(runs, "nccl-best"), brief=True)
    assert text.startswith("***inconclusive***. 70.0 for NCCL against 72.0 for CTN")


def test_the_method_on_trial_is_never_flagged_as_a_weak_baseline():
    assert finding(runs_of(nccl=[50, 51, 52], ccll=[64, 65, 66])).flag.tolist() == [""]


@pytest.mark.parametrize(("acc", "word"), [(74.5, "supported"), (74.3, "contradicted")])
def test_a_bound_can_be_the_papers_number(acc, word):
    runs = runs_of("nccl_beyond_replay", **{"nccl/best": [acc - 0.01, acc, acc + 0.01]})
    own = judge(runs, ["nccl_beyond_replay"]).query("claim == 'best-reading-passes-paper'")
    assert own.claim_verdict.tolist() == [word]
    assert verdicts.explain(own).endswith(" 74.39.")


def test_a_bound_that_the_paper_lacks_is_refused(tmp_path, monkeypatch):
    (tmp_path / "papers").mkdir()
    (tmp_path / "papers/my_claims.yaml").write_text(
        f"claims: [{{id: mine, experiment: {TABLE3}, text: T, test: above, printed: er,"
        " metrics: [acc], benchmarks: [split-cifar], a: nccl}]"
    )
    monkeypatch.chdir(tmp_path)
    with pytest.raises(UserError, match=r"no row for split-cifar, er, acc\. Give mine a bound"):
        finding(runs_of(nccl=A))


def test_a_studys_row_names_what_differs_from_the_first():
    trials = [
        {"lr": 0.1, "steps": 1, "score": 0.5},
        {"lr": 0.1, "steps": 2, "score": 0.625},
        {"lr": 0.3, "steps": 2, "score": 0.25},
    ]
    search = {"search": "mine", "title": "ER", "place": "pMNIST", "trials": trials}
    (table,) = documents._studies([search])
    rows = ["| lr 0.1, steps 1 | 50.0 |", "| steps 2 | 62.5 |", "| lr 0.3, steps 2 | 25.0 |"]
    assert table.splitlines()[2:] == rows


def test_a_verdict_says_when_diverged_runs_are_why():
    text = verdicts.explain(finding(runs_of(nccl=[60, 61, 62, 63], ccll=[70, 71, 72.3, None])))
    assert text == (
        "***inconclusive***. 61.0 for NCCL against 71.1 for CCLL, a difference of −10.1 "
        "[−10.5, −9.7] over 3 seeds: the interval is clear, but CCLL diverged in 1 of 4 runs, so "
        "it cannot be called better."
    )


def test_a_verdict_that_starts_with_a_negative_number_has_a_minus_sign():
    row = next(finding(runs_of(nccl=A, ccll=B)).assign(mean_a=-1, mean_b=-3.4).itertuples())
    assert verdicts.evidence(row).startswith("−1.0 for NCCL against −3.4 for CCLL")


def test_pairing_refuses_different_streams():
    runs = runs_of(nccl=A, ccll=B)
    runs.loc[0, "stream_digest"] = "other"
    with pytest.raises(UserError, match="saw different tasks"):
        verdict(runs)


def test_reduced_runs_get_no_verdict():
    runs = runs_of(caveat=frames.DEMO, nccl=A, ccll=B)
    assert verdict(runs) == ""
    assert "ACC verdict" not in tables.scores(runs, ["acc"])


def test_diverged_runs_are_counted_and_never_averaged():
    runs = runs_of(nccl=[70, None, 80], ccll=[None])
    table = tables.scores(runs, ["acc"])
    assert table["n"].tolist() == ["2 + 1 diverged", "0 + 1 diverged"]
    assert table["ACC"].tolist() == ["75.00 ± 7.07", "diverged"]
    row = tables.summary(runs[:1].assign(diverged=1), runs).iloc[0]
    assert (row["n"], row["diverged"], row["mean"], row["paper"]) == (2, 1, 75, 74.39)


def test_one_line_names_what_is_missing():
    rows = [("P", "ER", "m=1", 3), ("P", "ER", "m=2", 0), ("P", "GEM", "", 0), ("Q", "ER", "", 0)]
    cells = pd.DataFrame(rows, columns=["benchmark_title", "title", "sweep", "runs"])
    assert tables.missing(cells) == "Not run: ER at m=2, GEM on P; all of Q."
    assert tables.missing(cells[:1]) == ""


def test_every_claim_names_cells_that_the_experiments_have(monkeypatch):
    monkeypatch.chdir(REPOSITORY)
    plan, claims = Plan.read("paper"), read_claims().claims
    for claim in claims:
        have = {(c.spec.benchmark, c.label) for c in plan.cells(claim.experiment)}
        labels = [name.split()[0] for name in (claim.a, *claim.b)]
        assert {(b, label) for b in claim.benchmarks for label in labels} <= have, claim.id
    shown = [(claim.text, benchmark) for claim in claims for benchmark in claim.benchmarks]
    assert len(set(shown)) == len(shown)  # the report's grid shows nothing else of a claim


def test_a_users_own_claim_is_judged(tmp_path, monkeypatch):
    (tmp_path / "papers").mkdir()
    claim = f"id: mine, experiment: {TABLE3}, text: Mine wins, test: beats, metrics: [ACC]"
    text = f"claims: [{{{claim}, benchmarks: [split-cifar], a: Mine, b: [nccl]}}]"
    (tmp_path / "papers" / "my_claims.yaml").write_text(text)
    monkeypatch.chdir(tmp_path)
    assert verdict(runs_of(mine=[80, 82, 81], nccl=B), "mine") == "supported"


def test_measures_of_alpha_by_hand():
    record = {
        "seed": 0,
        "status": "ok",
        "method": "hm",
        "accuracy": [[1]],
        "provenance": {"stream": ""},
    }
    record["traces"] = {"alpha": [[1, 2, 3], [4, 4, 4]], "mean_alpha": [2, 4]}
    record["cost"] = {"trainable": 1, "stored": 1, "stored_bytes": 4, "passes": {}}
    row = frames.measures(record | {"seconds": {"train": 1}})
    assert (row["alpha_rise"], row["alpha_span"], row["mean_alpha"]) == (50, 4, 3)


def test_text_stays_text_in_tables():
    texts = [r"[50% & $x|y$ #1", "β→γ", "<b>x</b> [a](b)", "=1+1", "-0.40 ± 1", formats.Bold("a_b")]
    table = pd.DataFrame({"A": texts}, dtype=object)
    latex = formats.latex(table).splitlines()
    assert latex[4] == r"{[}50\% \& \$x\textbar{}y\$ \#1 \\"
    assert formats.latex(table).isascii()
    assert latex[9] == r"\textbf{a\_b} \\"
    markdown = formats.markdown(table).splitlines()
    assert markdown[2] == r"| [50% &amp; <span>&#36;</span>x\|y<span>&#36;</span> #1 |"
    assert markdown[4] == r"| &lt;b>x&lt;/b> [a\](b) |"
    assert formats.csv(table).splitlines()[4:6] == ["'=1+1", "-0.40 ± 1"]


def test_plugins_and_variants_look_unlike_every_other_method():
    labels = [*(name for name in style.LOOKS if name not in ("hm", "multitask")), *"abcdef"]
    looks = style.looks([*labels, "nccl/x", "nccl/y"])
    assert len(set(looks.values())) == len(looks)
    assert (
        len({looks[name][0] for name in "abcdef"})
        == len({looks[name][1] for name in "abcdef"})
        == 6
    )


def test_a_caption_counts_only_the_runs_of_its_own_figure(tmp_path):
    given = {"profile": "published", "output": str(tmp_path), "methods": None, "formats": []}
    page = Page("hm_beyond_kfac", given | {"width": "double", "font_size": 8})
    figure, _ = page.subplots(1, 1, height=1)
    page.save(figure, page.results(), "K-FAC.", labels=["kfac/decades"])
    assert (tmp_path / "hm_beyond_kfac.txt").read_text() == "K-FAC. Seeds: 3.\n"
