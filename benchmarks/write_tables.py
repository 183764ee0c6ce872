"""Write the tables of docs/speed.md, and the README's times, from speed.json and agreement.json."""

from pathlib import Path

import pandas as pd

from clrepro.files import read_json
from clrepro.report.documents import fill
from clrepro.report.formats import markdown
from clrepro.report.stats import Sample, mean_interval

HERE = Path(__file__).parent
PAGE, README = HERE.parent / "docs" / "speed.md", HERE.parent / "README.md"


def avalanche_table(rows):
    def side(run):
        return f"{run['train']:.1f} s + {run['evaluate']:.1f} s, {run['accuracy']:.1%}"

    def share(row, who):
        return f"{row['operations'] / row[who]['train'] / row['peak']:.0%}"

    def speed_up(row):
        return row["avalanche"]["train"] / row["ours"]["train"]

    return pd.DataFrame(
        {
            "Work": row["title"],
            "Updates": f"{row['ours']['updates']:,} / {row['avalanche']['updates']:,}",
            "Ours": side(row["ours"]),
            "Avalanche": side(row["avalanche"]),
            "Speed-up": f"{speed_up(row):.1f}×",
            "Share of peak": f"{share(row, 'ours')} / {share(row, 'avalanche')}",
        }
        for row in rows
    )


def growth_column(g):
    def per_step(name):
        """Corrected for the first task, which has nothing to replay."""
        cost = {
            n: g[f"{name}_{n}"]["train"] / n / g[f"{name}_{n}"]["passes"]["backward"]
            for n in (10, 40)
        }
        return f"{cost[40] / cost[10]:.2f}×"

    hm, workers = g["hm_10"]["train"] / g["oewc_10"]["train"], g["one_worker"] / g["two_workers"]
    return {
        "HM's training time over online EWC's, without meta-training": f"{hm:.2f}×",
        "Online EWC: time per sample at forty tasks over ten": per_step("oewc"),
        "ER: time per sample at forty tasks over ten": per_step("er"),
        "Peak memory of an MNIST worker, ten tasks": f"{g['oewc_10']['peak_mb']:.0f} MB",
        "Peak memory of an MNIST worker, forty tasks": f"{g['oewc_40']['peak_mb']:.0f} MB",
        "Two workers over one, on eight online EWC runs": f"{workers:.2f}×",
        "clrepro --help": f"{g['help']:.2f} s",
    }


def time_sentence(g):
    kfac, derpp = (
        g[new]["train"] / g[old]["train"]
        for new, old in [("kfac_10", "hm_10"), ("derpp_20", "nccl_20")]
    )
    return (
        f"[Timed alike](docs/speed.md), K-FAC trains {kfac:.1f} times as long as HM but needs no "
        f"meta-training, and DER++ {derpp:.1f} times as long as NCCL."
    )


def comparison(part):
    rows = part["measured"]
    return (
        f"{part['machine']}, where one core multiplies matrices at "
        f"{max(row['peak'] for row in rows) / 1e9:.0f} GFLOP/s. Both sides ran on PyTorch "
        f"{part['versions']['torch']}, with Avalanche 0.6. "
        f"Turns for each side: {len(rows[0]['ours']['every_train'])}."
        f"\n\n{markdown(avalanche_table(rows))}"
    )


def fast_table(rows):
    return pd.DataFrame(
        {
            "Path": row["path"],
            "Run": row["run"],
            "With": f"{row['with']:.1f} s",
            "Without": f"{row['without']:.1f} s",
            "Saves": f"{1 - row['with'] / row['without']:.0%}",
        }
        for row in rows
    )


def agreement(title, measured):
    scores = 100 * pd.DataFrame(measured["pairs"])[["ours", "avalanche"]]
    difference = mean_interval(Sample.of(list(scores["ours"] - scores["avalanche"])))

    def side(values):
        return f"{values.mean():.1f} ± {values.std():.1f}, {values.min():.1f} to {values.max():.1f}"

    return {
        "Work": title,
        "Seeds": str(len(scores)),
        "Ours": side(scores["ours"]),
        "Avalanche": side(scores["avalanche"]),
        "Difference": f"{difference.estimate:+.1f} [{difference.low:+.1f}, {difference.high:+.1f}]",
    }


def pages():
    speed, agreements = read_json(HERE / "speed.json"), read_json(HERE / "agreement.json")
    growth = pd.Series(growth_column(speed["growth"]["measured"]), name=speed["growth"]["machine"])
    blocks = {
        "avalanche": comparison(speed["avalanche"]),
        "fast": markdown(fast_table(speed["fast"]["measured"])),
        "agreement": markdown(pd.DataFrame(agreement(*pair) for pair in agreements.items())),
        "growth": markdown(growth.rename_axis("Measure").reset_index()),
        "costs": speed["costs"]["measured"],
    }
    time = time_sentence(speed["growth"]["measured"])
    return {PAGE: fill(PAGE, blocks), README: fill(README, {"time": time})}


if __name__ == "__main__":
    for path, text in pages().items():
        path.write_text(text)
