"""Draws docs/real-size.svg from what `real_size.py` measured last."""

import json
from pathlib import Path

import matplotlib.pyplot as plt
from real_size import RESULTS

OURS, THEIRS = "#1f6fb2", "#9aa3ab"


def draw(axis, workload, rates_by_state):
    names, rates = [], []
    for state, by_contender in rates_by_state.items():
        names += [f"torchrecords, {state}", f"tf.data, {state}"]
        rates += [by_contender.pop("ours") / 1000, max(by_contender.values()) / 1000]
    bars = axis.barh(names, rates, color=[OURS, THEIRS])
    axis.bar_label(bars, fmt="{:,.0f}", padding=3)
    axis.set(title=workload, xlabel="thousand records a second", xmargin=0.15)
    axis.invert_yaxis()
    axis.spines[["top", "right"]].set_visible(False)


if __name__ == "__main__":
    results = json.loads(RESULTS.read_text())
    plt.rcParams["svg.fonttype"] = "none"
    figure, _ = plt.subplots(1, len(results), figsize=(9, 2.8), layout="constrained")
    for axis, (workload, rates_by_state) in zip(figure.axes, results.items(), strict=True):
        draw(axis, workload, rates_by_state)
    figure.suptitle("Reading 4 GB shuffled, on two cores")
    figure.savefig(Path(__file__).parents[1] / "docs" / "real-size.svg", metadata={"Date": None})
