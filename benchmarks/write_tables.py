"""Write the tables of docs/speed.md from speed.json and agreement.json."""

from pathlib import Path

import pandas as pd

from clrepro.files import read_json
from clrepro.report.documents import fill
from clrepro.report.stats import Sample, mean_interval
from clrepro.report.tables import markdown

HERE = Path(__file__).parent
PAGE = HERE.parent / "docs" / "speed.md"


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
            "Target": f"{row['target']}×" + ", missed" * (speed_up(row) < row["target"]),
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


def comparison(processor, measured):
    rows = measured["avalanche"]
    return (
        f"**{processor}.** One core multiplies matrices at "
        f"{max(row['peak'] for row in rows) / 1e9:.0f} GFLOP/s. We ran on PyTorch "
        f"{measured['versions']['torch']}, and Avalanche 0.6 on {rows[0]['avalanche']['torch']}. "
        f"Turns for each side: {len(rows[0]['ours']['every_train'])}."
        f"\n\n{markdown(avalanche_table(rows))}"
    )


def agreement(measured):
    scores = 100 * pd.DataFrame(measured["pairs"])[["ours", "avalanche"]]
    difference = mean_interval(Sample.of(list(scores["ours"] - scores["avalanche"])))

    def side(values):
        return f"{values.mean():.1f} ± {values.std():.1f}, {values.min():.1f} to {values.max():.1f}"

    row = {
        "Processor": measured["machine"],
        "Seeds": str(len(scores)),
        "Ours": side(scores["ours"]),
        "Avalanche": side(scores["avalanche"]),
        "Difference": f"{difference.estimate:+.1f} [{difference.low:+.1f}, {difference.high:+.1f}]",
    }
    return markdown(pd.DataFrame([row]))


def page():
    machines = read_json(HERE / "speed.json")

    def having(part):
        return [(name, measured) for name, measured in machines.items() if part in measured]

    growths = pd.DataFrame({name: growth_column(m["growth"]) for name, m in having("growth")})
    blocks = {
        "avalanche": "\n\n".join(comparison(*machine) for machine in having("avalanche")),
        "agreement": agreement(read_json(HERE / "agreement.json")),
        "growth": markdown(growths.reset_index(names="Measure")),
        "costs": "\n\n".join(measured["costs"] for _, measured in having("costs")),
    }
    return fill(PAGE, blocks)


if __name__ == "__main__":
    PAGE.write_text(page(), encoding="utf-8")
