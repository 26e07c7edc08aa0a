"""Measure the prices of kinteg_pgm/core/prices.py again, in CPU time on one thread.

An experiment yields jobs, each with the units of some prices that it uses. The measured
prices are those that explain the jobs' times best. To measure a new price, add a
function with `@measures`. A price that has none gets an empty row.
"""

import math
import time
from dataclasses import replace
from functools import partial
from itertools import islice
from unittest import mock

import numpy as np
from scipy.optimize import nnls
from threadpoolctl import threadpool_limits

from kinteg_pgm.core import prices
from kinteg_pgm.core.lanes import LANES
from kinteg_pgm.core.layout import Layout
from kinteg_pgm.core.potential import Potential
from kinteg_pgm.fitting.budget import Budget
from kinteg_pgm.fitting.curvature import dense
from kinteg_pgm.fitting.curvature.cliques import CliqueHessian
from kinteg_pgm.fitting.curvature.preconditioner import Preconditioner
from kinteg_pgm.fitting.descent import Dual
from kinteg_pgm.fitting.junction import junction_tree
from kinteg_pgm.fitting.losses import exactly
from kinteg_pgm.fitting.measurements import Measurements
from kinteg_pgm.fitting.oracles import ExactOracle, LogLinear
from kinteg_pgm.fitting.projection import starting_point
from kinteg_pgm.fitting.rows import Rows
from kinteg_pgm.fitting.stochastic import newton
from kinteg_pgm.fitting.stochastic.goal import Goal
from kinteg_pgm.fitting.stochastic.learner import Learner
from kinteg_pgm.inference import exact
from kinteg_pgm.inference.exact import kernels
from kinteg_pgm.inference.exact.order import candidate_orders, cells_of
from kinteg_pgm.inference.exact.product import Product, ProductPass
from kinteg_pgm.inference.exact.program import product_seconds
from kinteg_pgm.inference.mcmc.chains import Chains
from kinteg_pgm.inference.mcmc.grouping import choose_blocks
from kinteg_pgm.inference.mcmc.mixtures import Mixture
from kinteg_pgm.inference.mcmc.moves import Moves, Scheme
from tests.benchmarks.harness import SEED, TEXT, all_sets, lattice, row

PRICES = {name: value for name, value in vars(prices).items() if name.isupper()}
EXPERIMENTS = []
ASIDE = "seconds"  # the unit for a part of a job that was timed by itself


def measures(*names):
    """Register `experiment(rng)`, which yields pairs of a call and its units by name.

    Units of other prices are paid for at what earlier experiments measured.
    """

    def register(experiment):
        EXPERIMENTS.append((names, experiment))
        return experiment

    return register


def units_in(estimate):
    """The units of each price in a function that gives the library's own estimate."""
    units = {}
    for name in PRICES:
        only_this = dict.fromkeys(PRICES, 0.0) | {name: 1.0}
        with mock.patch.multiple(prices, **only_this):
            units[name] = estimate()
    return units


def cpu_seconds(call):
    """The best time of several, after a first call that may compile."""
    call()
    times = []
    while len(times) < 3 or (sum(times) < 0.1 and len(times) < 100):
        start = time.process_time()
        call()
        times.append(time.process_time() - start)
    return min(times)


def fitted_prices(names, jobs, known):
    """The prices, none below 0, with the least squared relative error."""
    rows = []
    unexplained = []
    for call, units in jobs:
        seconds = cpu_seconds(call)
        paid = sum(known[name] * units[name] for name in units if name not in names)
        rows.append([units[name] / seconds for name in names])
        unexplained.append(1 - paid / seconds)
    scales = np.max(rows, axis=0)
    solution, _ = nnls(rows / scales, unexplained)
    return dict(zip(names, solution / scales))


def random_potential(rng, card, scopes):
    cards = [card] * (max(map(max, scopes)) + 1)
    tables = [(scope, rng.normal(0, 0.3, [card] * len(scope))) for scope in scopes]
    return Potential.from_tables(cards, tables)


def band(variables, width):
    """Pairs of variables that are at most `width` apart."""
    return [(u, v) for u, v in all_sets(variables) if v - u <= width]


# Planning


def sparse_layouts():
    for scopes in [band(30, 2), band(100, 3), lattice(6, 6), lattice(5, 40)]:
        n = max(map(max, scopes)) + 1
        yield Layout([2] * n, [(v,) for v in range(n)] + scopes)


def first_order(layout):
    return next(candidate_orders(layout.cards, layout.scopes, 1, math.inf))


@measures("PLANNING_PER_TABLE")
def planning(rng):
    for layout in sparse_layouts():
        call = partial(exact.plan, layout, quick=True)
        yield call, {"PLANNING_PER_TABLE": len(layout)}


@measures("ORDERING_PER_NEIGHBOUR")
def ordering(rng):
    for layout in sparse_layouts():
        members = sum(1 + len(others) for _, others in first_order(layout))
        yield partial(first_order, layout), {"ORDERING_PER_NEIGHBOUR": members}


# Exact passes


def both_ways(plan, values):
    return exact.run(plan, values).marginals()


def tree_jobs(rng, models):
    """A pass without matrix products for each model, with its plan and its order."""
    for card, scopes in models:
        potential = random_potential(rng, card, scopes)
        layout = potential.layout
        order = first_order(layout)
        with mock.patch.object(prices, "PRODUCT", math.inf):
            plan = exact.Plan(layout, layout.scopes, order)
        yield partial(both_ways, plan, potential.values), plan, order


def tree_units(plan):
    steps = np.vstack([stage.steps for stage in plan.stages])
    added = 0
    eliminated = 0
    for step in steps:
        if step[kernels.KIND] == kernels.ELIMINATE:
            eliminated += step[kernels.SMALL_SIZE] * step[kernels.STATES]
        else:
            axes = plan.axes[step[kernels.OUTER_AXES] : step[kernels.AXES_END]]
            added += axes[:, kernels.LENGTH].prod()
    return {
        "TREE_PASS": 1,
        "TREE_PER_STEP": len(steps),
        "TREE_PER_ADDITION": added,
        "TREE_PER_ELIMINATION": eliminated,
    }


WIDE_MODELS = [(2, lattice(11, 11)), (3, band(30, 8)), (8, band(20, 4))]


@measures("TREE_PASS", "TREE_PER_STEP", "TREE_PER_ADDITION", "TREE_PER_ELIMINATION")
def tree_passes(rng):
    narrow = [(2, band(2, 1)), (2, band(10, 1)), (2, band(300, 1)), (3, band(200, 2))]
    many_additions = [(3, all_sets(9, 8)), (4, all_sets(7, 6))]
    for call, plan, _ in tree_jobs(rng, narrow + WIDE_MODELS + many_additions):
        yield call, tree_units(plan)


@measures("TREE_PER_CLIQUE_CELL")
def whole_cliques(rng):
    for call, plan, order in tree_jobs(rng, WIDE_MODELS):
        yield call, {"TREE_PER_CLIQUE_CELL": cells_of(order, plan.layout.cards)}


def product_both_ways(product, work):
    ProductPass(product, work.copy(), maximise=False).backward()


@measures("PRODUCT", "PRODUCT_PER_CELL", "PRODUCT_PER_MULTIPLICATION")
def matrix_products(rng):
    for c, a, b in [(4, 4, 4), (27, 27, 27), (9, 243, 243), (243,) * 3, (729,) * 3]:
        starts = (0, c * a, c * a + c * b)
        product = Product(((0,), (1,), (2,)), ((c,), (a,), (b,)), starts)
        work = rng.random(starts[2] + a * b)
        units = units_in(partial(product_seconds, c, a, b))
        yield partial(product_both_ways, product, work), units


@measures("ENUMERATION_PASS", "ENUMERATION_PER_LOOKUP")
def enumeration_passes(rng):
    potential = random_potential(rng, 3, all_sets(12))
    for count in [1, 100, 3000, 50_000]:
        states = rng.integers(3, size=(12, count), dtype=np.uint16)
        plan = exact.Enumeration(potential.layout, states)
        yield partial(both_ways, plan, potential.values), units_in(lambda: plan.seconds)


# Sweeps of chains


def sweep_job(moves, rng):
    """So many sweeps that the cost of the call itself does not count."""
    sweeps = math.ceil(0.02 / moves.seconds)
    starts = np.zeros((len(moves.model.cards), LANES), np.uint16)
    chains = Chains(starts, rng, n_jobs=1)
    units = units_in(lambda: sweeps * moves.seconds)
    return partial(chains.advance, moves, sweeps), units


@measures("SWEEP_PER_VARIABLE", "SWEEP_PER_STATE", "SWEEP_PER_SMALL_TERM")
def small_terms(rng):
    for card in [2, 3, 4, 8, 16]:
        for width in [1, 4, 16]:
            potential = random_potential(rng, card, band(50, width))
            yield sweep_job(Moves(potential, Scheme()), rng)


@measures("SWEEP_PER_LARGE_TERM", "SWEEP_PER_TRANSPOSED_STATE")
def large_terms(rng):
    for card in [17, 24, 32]:
        for width in [1, 4, 16]:
            potential = random_potential(rng, card, band(30, width))
            yield sweep_job(Moves(potential, Scheme()), rng)


@measures("BLOCK_PER_CELL", "BLOCK_PER_STATE")
def blocks(rng):
    for card, scopes in [(2, lattice(12, 12)), (3, band(60, 1)), (3, all_sets(20))]:
        potential = random_potential(rng, card, scopes)
        for clique_cells in [9, 64, 512]:
            chosen, _ = choose_blocks(potential, clique_cells)
            yield sweep_job(Moves(potential, Scheme(), chosen), rng)


@measures("JUMP_PER_VARIABLE", "JUMP_PER_COMPONENT")
def jumps(rng):
    for variables in [4, 30, 200]:
        potential = random_potential(rng, 2, band(variables, 1))
        for components in [LANES, 2 * LANES]:
            shares = rng.dirichlet([3, 3], (variables, components))
            shares = shares.transpose(0, 2, 1).reshape(-1, components)
            mixture = Mixture(shares, np.full(components, 1 / components))
            yield sweep_job(Moves(potential, Scheme(), (), mixture), rng)


# Fitting


class Problem:
    """A random log-linear model, at which the parts of a fit are timed."""

    def __init__(self, rng, cards, scopes):
        self.tables = Layout(cards, scopes)
        self.model = LogLinear(self.tables)
        self.oracle = ExactOracle(self.model, exact.plan(self.model.layout))
        self.theta = rng.normal(0, 0.5, self.tables.size)
        self.marginals = self.oracle.evaluate(self.theta)[1]
        self.cells = np.arange(self.tables.size)
        self.loss = exactly(self.marginals, self.marginals > 0)

    def pass_seconds(self):
        values = self.model.values(self.theta)
        return cpu_seconds(partial(both_ways, self.oracle.plan, values))

    def invert(self, hessian):
        return hessian.inverse(self.theta, self.marginals, self.marginals / 100)


def all_pairs(rng, variables, card):
    return Problem(rng, [card] * variables, all_sets(variables))


def descend(problem):
    """Fewer steps than would call for a Hessian."""
    preconditioner = Preconditioner(problem.oracle, problem.loss)
    dual = Dual(problem.oracle, problem.loss, preconditioner, Budget(100))
    list(islice(dual.descend(starting_point(dual, problem.loss)), 15))


@measures("FIT_STEP")
def fit_steps(rng):
    for variables in [4, 6, 8]:
        problem = all_pairs(rng, variables, 3)
        with mock.patch.object(exact, "run", wraps=exact.run) as passes:
            descend(problem)
        steps = passes.call_count
        units = {"FIT_STEP": steps, ASIDE: steps * problem.pass_seconds()}
        yield partial(descend, problem), units


@measures("FIT_PER_STATISTIC")
def fit_steps_with_rows(rng):
    """Each cell has a range, as in rounded tables."""
    for zones in [300, 1000, 3000]:
        problem = Problem(rng, [zones, 8, 3, 4], [(0, 1), (0, 2), (0, 3), (1, 2, 3)])
        parts = problem.tables.split(problem.marginals)
        own = Measurements.joined([Measurements.of_table(part, 1, 1) for part in parts])
        own = replace(own, lows=0.9 * own.shares, highs=1.1 * own.shares)
        free = exactly(problem.marginals, np.zeros(problem.tables.size, bool))
        problem.loss = Rows(own, problem.cells, free.allowed).pinned(free)
        with mock.patch.object(exact, "run", wraps=exact.run) as passes:
            descend(problem)
        steps = passes.call_count
        units = {"FIT_STEP": steps, ASIDE: steps * problem.pass_seconds()}
        units["FIT_PER_STATISTIC"] = steps * len(problem.loss.targets)
        yield partial(descend, problem), units


def covariance_call(way, problem):
    return partial(way, problem.oracle, problem.cells, problem.theta, problem.marginals)


@measures("COVARIANCE_PER_PASS")
def covariance_by_passes(rng):
    for variables in [3, 5, 7]:
        problem = all_pairs(rng, variables, 3)
        size = problem.tables.size
        units = {"COVARIANCE_PER_PASS": size, ASIDE: size * problem.pass_seconds()}
        yield covariance_call(dense._by_passes, problem), units


@measures("COVARIANCE_PER_PAIR")
def covariance_of_states(rng):
    count = 10_000
    for variables, card in [(10, 3), (13, 2), (12, 4)]:
        tables = Layout([card] * variables, all_sets(variables))
        states = rng.integers(card, size=(variables, count), dtype=np.uint16)
        weights = np.full(count, 1 / count)
        cells = np.arange(tables.size)
        call = partial(dense._covariance, tables, cells, states, weights)
        yield call, {"COVARIANCE_PER_PAIR": count * len(tables) ** 2 / 2}


@measures("COVARIANCE_PER_DRAW")
def covariance_by_draws(rng):
    for variables, card in [(6, 6), (7, 5), (9, 4)]:
        problem = all_pairs(rng, variables, card)
        draws = dense._DRAWS_PER_CELL * problem.tables.size
        units = {
            "COVARIANCE_PER_DRAW": draws,
            "COVARIANCE_PER_PAIR": draws * len(problem.tables) ** 2 / 2,
            ASIDE: len(dense._FLATTENINGS) * problem.pass_seconds(),
        }
        yield covariance_call(dense._by_draws, problem), units


@measures("DENSE_FACTORISATION", "DENSE_PER_ENTRY", "DENSE_PER_MULTIPLICATION")
def dense_factorisations(rng):
    for size in [10, 50, 200, 600, 1500, 3000]:
        ones = np.ones(size)
        loss = exactly(ones, ones > 0)
        hessian = dense.DenseHessian(lambda *_: np.full((size, size), 0.5), 0, loss)
        units = units_in(partial(prices.dense_factorisation, size))
        yield partial(hessian.inverse, ones, ones, ones), units


def narrow_problems(rng):
    """Chains, bands and zones: each has most of its cost in another price."""
    for variables, card, width in [(30, 2, 1), (1000, 2, 1), (100, 3, 3), (12, 3, 5)]:
        yield Problem(rng, [card] * variables, band(variables, width))
    for zones, card, variables in [(500, 4, 3), (10, 10, 3), (10, 4, 7)]:
        scopes = [(0, v + 1) for v in range(variables)] + [(1, 2), (2, 3), (1, 3)]
        yield Problem(rng, [zones] + [card] * variables, scopes)


def clique_hessian(problem, tree):
    return CliqueHessian(problem.oracle, tree, problem.loss)


@measures("MOMENTS_PER_CLIQUE_CELL")
def clique_moments(rng):
    for variables, card in [(11, 3), (9, 4), (16, 2)]:
        problem = all_pairs(rng, variables, card)
        tree = junction_tree(problem.model.layout, math.inf)
        plan = clique_hessian(problem, tree)._system[0]
        call = partial(both_ways, plan, problem.model.values(problem.theta))
        yield call, {"MOMENTS_PER_CLIQUE_CELL": card**variables}


@measures("SPARSE_FACTORISATION", "SPARSE_PER_ENTRY", "SPARSE_PER_MULTIPLICATION")
def sparse_factorisations(rng):
    for problem in narrow_problems(rng):
        tree = junction_tree(problem.model.layout, math.inf)
        units = units_in(lambda: clique_hessian(problem, tree).seconds)
        yield partial(problem.invert, clique_hessian(problem, tree)), units


@measures("SPARSE_SETUP_PER_PAIR", "SPARSE_SETUP_PER_ENTRY")
def sparse_patterns(rng):
    """The first measurement with a Hessian, less a later one."""
    for problem in narrow_problems(rng):
        tree = junction_tree(problem.model.layout, math.inf)
        units = units_in(lambda: clique_hessian(problem, tree).setup_seconds)
        units[ASIDE] = cpu_seconds(
            partial(problem.invert, clique_hessian(problem, tree))
        )
        yield lambda: problem.invert(clique_hessian(problem, tree)), units


@measures("STOCHASTIC_PER_TALLY")
def stochastic_tallies(rng):
    chains = 8 * LANES  # those of one thread
    for variables, card in [(20, 2), (35, 3), (60, 5)]:
        tables = Layout([card] * variables, all_sets(variables))
        states = rng.integers(card, size=(variables, chains), dtype=np.uint16)
        units = {"STOCHASTIC_PER_TALLY": chains * len(tables)}
        yield partial(tables.tally, states), units


def stochastic_step(learner, marginals):
    step = learner._step(learner.theta, marginals)
    theta = learner.goal.moved(learner.theta, step)
    learner.chains._moves.layout.filled(learner.model.values(theta))


@measures("STOCHASTIC_PER_PAIR")
def stochastic_pairs(rng):
    for variables in (15, 25):
        tables = Layout([3] * variables, all_sets(variables))
        rows = rng.integers(3, size=(variables, newton.ROWS_AT_ONCE), dtype=np.uint16)
        call = partial(
            newton._covariance, tables, np.full(tables.size, True), [rows] * 32, 1
        )
        yield call, {"STOCHASTIC_PER_PAIR": tables.size**2 / 2 * 32 * rows.shape[1]}


@measures("STOCHASTIC_PER_CELL")
def stochastic_steps(rng):
    for variables, card, width in [(60, 3, 5), (100, 5, 3), (50, 10, 2)]:
        problem = Problem(rng, [card] * variables, band(variables, width))
        goal = Goal(problem.loss, prior_weight=0)
        learner = Learner(problem.model, goal, problem.marginals, rng, 1, True)
        learner.learn(4)
        call = partial(stochastic_step, learner, learner.marginals)
        yield call, {"STOCHASTIC_PER_CELL": problem.tables.size}


def main():
    measured = {}
    with threadpool_limits(1):
        for names, experiment in EXPERIMENTS:
            if any(TEXT.upper() in name for name in names):
                jobs = experiment(np.random.default_rng(SEED))
                measured |= fitted_prices(names, jobs, PRICES | measured | {ASIDE: 1})
    row("Price", "In the file, s", "Measured, s", "Ratio")
    row(*["---"] * 4)
    for name, price in PRICES.items():
        if name in measured:
            found = measured[name]
            row(name, f"{price:.2g}", f"{found:.2g}", f"{found / price:.2f}")
        elif TEXT.upper() in name:
            row(name, f"{price:.2g}", "", "")


if __name__ == "__main__":
    main()
