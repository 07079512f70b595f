"""Draws time against size, on logarithmic axes."""

import io

from matplotlib import rcParams
from matplotlib.figure import Figure


def draw(panels: dict[str, dict[str, list[tuple[int, float]]]]) -> str:
    rcParams["svg.fonttype"] = "none"
    figure = Figure(figsize=(4.5 * len(panels), 3.6), layout="constrained")
    for axes, (title, curves) in zip(figure.subplots(1, len(panels), squeeze=False)[0], panels.items()):
        for program, points in curves.items():
            width = 2.5 if program == "jobrun" else 1.2
            axes.loglog(
                [size for size, _ in points], [seconds * 1e6 for _, seconds in points], label=program, linewidth=width
            )
        axes.set(title=title, xlabel="bytes", ylabel="microseconds per step")
        axes.minorticks_off()
        axes.grid(alpha=0.3)
    figure.axes[0].legend()
    svg = io.StringIO()
    figure.savefig(svg, format="svg", metadata={"Date": None, "Creator": None, "Type": None, "Format": None})
    return svg.getvalue()
