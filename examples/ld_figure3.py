"""Li and Deutsch's section 5 and Figure 3: how close do pair tables come to the joint that an image shows?

python examples/ld_figure3.py [GSLIB file] [--spacing 2] [--picture ld_figure3.png]
"""

import argparse
from itertools import product

import numpy as np
from matplotlib.figure import Figure
from scipy.ndimage import gaussian_filter

import kinteg_pgm as kp

SWEEPS = [1, 2, 3, 4, 6, 8, 12, 16, 24, 40]


def generated_image():
    """Three facies, cut from a smooth random field."""
    field = gaussian_filter(np.random.default_rng(0).normal(size=(150, 150)), (2.5, 5))
    return np.digitize(field, np.quantile(field, [0.5, 0.75]))[None]


def scaled(kb, sweeps):
    """The paper's iterative scaling, stopped early."""
    try:
        return kp.min_relative_entropy(kb, solver="scaling", max_iter=sweeps)
    except kp.ConvergenceError as stopped:
        return stopped.model


def draw(image, joint, model, divergences, reports):
    figure = Figure((11, 8), layout="constrained")
    (picture, patterns), (left, right) = figure.subplots(2, 2)
    picture.imshow(
        image[len(image) // 2], origin="lower", cmap="cividis", interpolation="nearest"
    )
    picture.set(title="Training image")
    patterns.loglog(
        joint,
        np.exp(model.log_probability(joint.index.to_frame(index=False))),
        ".",
        alpha=0.4,
    )
    patterns.axline(
        (joint.max(),) * 2, (joint.max() / 2,) * 2, color="grey", linewidth=1
    )
    patterns.set(
        title="Probability of each pattern",
        xlabel="scanned",
        ylabel="estimated from pairs",
    )
    left.plot(SWEEPS, divergences, "o-")
    left.axhline(
        kp.facies.divergence(joint, model), color="grey", linestyle="--", label="limit"
    )
    left.set(
        title="Figure 3, left: the joint",
        xlabel="sweep",
        ylabel="KL(scanned || estimated), nats",
        ylim=0,
    )
    for name, report in reports.items():
        right.semilogy(report.history["error"], label=name)
    right.set(
        title="Figure 3, right: the pair tables",
        xlabel="iteration",
        ylabel="largest cell error",
    )
    left.legend()
    right.legend()
    return figure


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument(
        "file", nargs="?", help="a GSLIB grid; by default an image is generated"
    )
    parser.add_argument(
        "--shape",
        type=int,
        nargs="+",
        help="[nz] ny nx, if the file does not give its size",
    )
    parser.add_argument(
        "--spacing", type=int, default=2, help="of the 3x3 template, in cells"
    )
    parser.add_argument("--picture", default="ld_figure3.png")
    options = parser.parse_args()
    image = (
        kp.facies.read_grid(options.file, options.shape)
        if options.file
        else generated_image()
    )
    offsets = [
        (0, y * options.spacing, x * options.spacing)
        for y, x in product((-1, 0, 1), repeat=2)
    ]

    kb, joint = kp.facies.scan(image, offsets), kp.facies.scan_joint(image, offsets)
    model, stages = (
        kp.min_relative_entropy(kb),
        [scaled(kb, sweeps) for sweeps in SWEEPS],
    )
    independence = kp.min_relative_entropy(kp.facies.scan(image, offsets, order=1))
    print(f"{'':22}{'error of the pair tables':>26}{'KL of the scanned joint':>26}")
    print(f"{'independence':48}{kp.facies.divergence(joint, independence):26.3f}")
    for name, fitted in [
        *((f"scaling, sweep {n}", stage) for n, stage in zip(SWEEPS, stages)),
        ("converged", model),
    ]:
        print(
            f"{name:22}{fitted.report.max_error:26.1e}{kp.facies.divergence(joint, fitted):26.3f}"
        )

    divergences = [kp.facies.divergence(joint, stage) for stage in stages]
    reports = {
        "scaling: 36 passes a sweep": stages[-1].report,
        "default solver: a pass a step": model.report,
    }
    draw(image, joint, model, divergences, reports).savefig(options.picture, dpi=110)
    print(
        f"The pair tables are reproduced; the joint is only approached. Wrote {options.picture}."
    )


if __name__ == "__main__":
    try:
        main()
    except kp.KintegError as error:
        raise SystemExit(str(error)) from None
