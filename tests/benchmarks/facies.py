"""The facies figures of the docs: `python -m tests.benchmarks.facies [template prediction realisations speed]`."""

import argparse
import contextlib
import io
import tempfile
import time
from itertools import combinations, product
from pathlib import Path

import joblib
import numpy as np
from scipy.spatial import KDTree

import kinteg_pgm as kp
from kinteg_pgm import facies

FOLDER = Path(__file__).resolve().parents[3] / "shared" / "data" / "ti"
IMAGES = {
    "dunes": "dunes_3facies.SGEMS",
    "concrete": "concrete.gslib",
    "strebelle": "ti_strebelle.sgems",
}
TEMPLATE = list(product((-2, 0, 2), repeat=2))


def read(name):
    return facies.read_grid(FOLDER / IMAGES.get(name, name)).squeeze()


def sample(image, count, rng):
    cells = np.unravel_index(rng.choice(image.size, count, replace=False), image.shape)
    return dict(zip(map(tuple, np.transpose(cells).tolist()), image[cells].tolist()))


def timed(call, *args, **options):
    start = time.perf_counter()
    result = call(*args, **options)
    return result, time.perf_counter() - start


def template(_):
    print(
        "3x3 template with spacing 2 (wanted: tables to 1e-6; on dunes KL 0.171, independence 4.14)"
    )
    for name in IMAGES:
        image = read(name)
        kb, joint = facies.scan(image, TEMPLATE), facies.scan_joint(image, TEMPLATE)
        model, alone = (
            kp.min_relative_entropy(kb),
            kp.min_relative_entropy(facies.scan(image, TEMPLATE, order=1)),
        )
        try:
            scaled = kp.min_relative_entropy(kb, solver="scaling", max_iter=100)
        except kp.ConvergenceError as error:
            scaled = error.model
        print(
            f"  {name:10} tables {model.report.max_error:.1e}, KL {facies.divergence(joint, model):.3f}, independence "
            f"{facies.divergence(joint, alone):.2f}; scaling after up to 100 sweeps {scaled.report.max_error:.1e}"
        )


def independent_neighbours(train, places, data):
    """Naive Bayes on the same eight neighbours, with one extra pair in each cell of a table."""
    lags, known = facies.transitions(train), np.array(list(data))
    states, nearest = (
        np.searchsorted(lags.facies, list(data.values())),
        KDTree(known).query(places, 8)[1],
    )
    counts = (
        lags.at(np.pad(known[nearest] - places[:, None], [(0, 0), (0, 0), (1, 0)]))
        + 1.0
    )
    likelihoods = counts / counts.sum(axis=-1, keepdims=True)
    weights = np.take_along_axis(likelihoods, states[nearest][..., None, None], -1)[
        ..., 0
    ].prod(axis=1)
    weights *= lags.image.proportions
    return weights / weights.sum(axis=1, keepdims=True)


def prediction(options):
    print(
        f"Log loss in nats at {options.places} unsampled cells of one half, from 2% of it, trained on the other"
    )
    for name, axis, flip in product(IMAGES, (0, 1), (1, -1)):
        (train, test), rng = (
            np.array_split(read(name), 2, axis)[::flip],
            np.random.default_rng(options.seed),
        )
        data = sample(test, round(0.02 * test.size), rng)
        places = rng.permutation(
            [cell for cell in np.ndindex(test.shape) if cell not in data]
        )[: options.places]
        codes, counts = np.unique(train, return_counts=True)
        truth = np.arange(len(places)), np.searchsorted(codes, test[tuple(places.T)])
        ours, seconds = timed(facies.estimate, train, places, data)
        rivals = (
            independent_neighbours(train, places, data),
            np.tile(counts / train.size, (len(places), 1)),
        )
        losses = [
            -np.log(shares[truth]).mean() for shares in (ours.to_numpy(), *rivals)
        ]
        print(
            f"  {name:10} trained on {'low' if flip > 0 else 'high':4} {'yx'[axis]}: estimate {losses[0]:.3f}, "
            f"independent neighbours {losses[1]:.3f}, proportions {losses[2]:.3f} "
            f"({1e3 * seconds / len(places):.1f} ms a place)"
        )


def statistics(grid, codes):
    """Proportions, and transitions at lags 1 to 10 along each axis, counted without the library."""
    states, size, tables = np.searchsorted(codes, grid), len(codes), []
    for axis, lag in product(range(grid.ndim), range(1, 11)):
        lines = np.moveaxis(states, axis, 0)
        counts = np.bincount(
            (lines[:-lag] * size + lines[lag:]).ravel(), minlength=size**2
        ).reshape(size, size)
        tables.append(counts / np.maximum(counts.sum(axis=1, keepdims=True), 1))
    return np.bincount(states.ravel(), minlength=size) / grid.size, np.array(tables)


def errors(image, drawn):
    codes = np.unique(image)
    means = [
        np.mean(part, axis=0)
        for part in zip(*(statistics(grid, codes) for grid in drawn))
    ]
    shares, transitions = (
        np.abs(mean - own).max() for mean, own in zip(means, statistics(image, codes))
    )
    spread = (drawn == codes[0]).reshape(len(drawn), -1).mean(axis=1).std()
    return f"proportions {shares:.3f}, transitions {transitions:.3f}, spread of the first facies {spread:.3f}"


def realisations(options):
    print(
        "Largest error of the mean of 20 realisations (wanted: proportions 0.03, transitions 0.05)"
    )
    for name, (count, servo) in product(
        [*IMAGES, "TI1_3D.SGEMS"], [(0, 1), (100, 1), (0, 0)]
    ):
        image = read(name)
        data = sample(image, count, np.random.default_rng(options.seed))
        drawn, seconds = timed(
            facies.simulate, image, image.shape, data, 20, options.seed, servo=servo
        )
        kept = sum((drawn[:, *cell] == code).all() for cell, code in data.items())
        print(
            f"  {name:12} servo {servo}, {kept} of {count} data kept: {errors(image, drawn)} ({seconds:.1f} s)"
        )
        if options.pictures and count:
            facies.plot(image, drawn, data=data).savefig(
                options.pictures / f"{Path(name).stem}.png"
            )


def snesim(image, shape, data, count):
    """scikit-mps's SNESIM with its default settings, on every core."""
    np.__dict__.setdefault("NaN", np.nan)  # it predates NumPy 2
    import mpslib

    with (
        tempfile.TemporaryDirectory() as folder,
        contextlib.chdir(folder),
        contextlib.redirect_stdout(io.StringIO()),
    ):
        size = np.array([*shape[::-1], 1])
        peer = mpslib.mpslib(
            method="mps_snesim_tree",
            simulation_grid_size=size,
            n_real=count,
            verbose_level=-1,
        )
        peer.ti, peer.par["n_threads"] = (
            image.T[..., None],
            min(count, joblib.cpu_count()),
        )
        if data:
            peer.d_hard = np.array(
                [(x, y, 0, code) for (y, x), code in data.items()], float
            )
        peer.run_parallel()
    return np.array(peer.sim)[..., 0].swapaxes(1, 2).astype(int)


def ipfn_seconds(image):
    """What ipfn takes for one configuration of nine cells, at the tolerance of the simulation."""
    from ipfn.ipfn import ipfn

    tables = [
        factor.values for factor in facies.scan(image, TEMPLATE, smoothing=5).factors
    ]
    axes, start = (
        list(map(list, combinations(range(9), 2))),
        np.ones([len(tables[0])] * 9),
    )
    with contextlib.redirect_stdout(io.StringIO()):
        return timed(ipfn(start, tables, axes, convergence_rate=0.01).iteration)[1]


def speed(options):
    print(
        "250x250 from dunes (wanted: the first in 10 s, or 60 s with data; each further one in 1 s; 2x the peer)"
    )
    image, shape, count = read("dunes"), (250, 250), options.realisations
    field, seconds = timed(facies.simulate, image, shape, seed=options.seed)
    print(
        f"  the first call of this part, with any loading or compiling: {seconds:.2f} s"
    )
    for data in ({}, sample(field[0], 100, np.random.default_rng(options.seed))):
        first = timed(facies.simulate, image, shape, data, 1, options.seed + 1)[1]
        further = (
            timed(facies.simulate, image, shape, data, 201, options.seed + 1)[1] - first
        ) / 200
        drawn, ours = timed(
            facies.simulate, image, shape, data, count, options.seed + 1
        )
        print(
            f"  {len(data)} data: the first {first:.2f} s, each further {further:.4f} s, {count} in {ours:.2f} s"
        )
        print(f"    {errors(image, drawn)}")
        try:
            drawn, theirs = timed(snesim, image, shape, data, count)
        except (ImportError, OSError) as error:
            print(
                f"    scikit-mps does not run ({error}); ipfn takes {ipfn_seconds(image):.2f} s a configuration"
            )
            continue
        print(
            f"    scikit-mps: {len(drawn)} in {theirs:.1f} s, so {theirs / len(drawn) / ours * count:.1f}x"
        )
        print(f"    {errors(image, drawn)}")


def main():
    parts = {
        part.__name__: part for part in (speed, template, prediction, realisations)
    }
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "parts", nargs="*", help=f"some of {', '.join(parts)}; by default all"
    )
    parser.add_argument(
        "--places", type=int, default=2000, help="cells to predict in each half"
    )
    parser.add_argument("--realisations", type=int, default=20, help="for the timings")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument(
        "--pictures", type=Path, help="a folder for pictures of the realisations"
    )
    options = parser.parse_args()
    if unknown := set(options.parts) - set(parts):
        parser.error(f"there is no part {min(unknown)!r}")
    for name in options.parts or parts:
        parts[name](options)


if __name__ == "__main__":
    main()
