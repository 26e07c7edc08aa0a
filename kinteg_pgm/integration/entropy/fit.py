"""The public call: it finds the marginals that the model should have, and picks a solver to reach them."""

from numbers import Real
from typing import Any

import numpy as np

from ...core.errors import (
    ConvergenceError,
    InputError,
    TooLargeError,
    check_choice,
    check_count,
)
from ...core.runtime import Seed, generator, progress
from ...inference import exact
from ...knowledge.base import KnowledgeBase, check_knowledge_base
from ...model.model import Model, checked_memory_limit
from ...model.report import EXACT_TOLERANCE, SAMPLED_TOLERANCE, Report
from .clusters import narrow_cliques, reconcile_within
from .compromise import compromise
from .curvature import Covariance
from .prior import with_prior
from .problem import Budget, Family, Fit, Targets
from .projection import project
from .reconcile import local_targets
from .stochastic import fit_by_sampling
from .zeros import possible_cells

Array = np.ndarray

_METHOD = "minimum relative entropy"
_SOLVERS = ("auto", "scaling", "lbfgs", "newton", "stochastic")
_PASS_SECONDS = 2.5  # "auto" is exact up to this price of a pass
_NEWTON_SECONDS = 20.0
_FIT_SECONDS = 1200.0  # by the fixed prices, before an exact fit gives up
_LONG_PATIENCE = 1000  # steps, for targets that are known to be reachable
_HESSIAN_SECONDS = 0.3  # the general compromise needs hundreds of Hessians
_EMPTY = 1e-10


def min_relative_entropy(
    kb: KnowledgeBase,
    prior: Any = None,
    zeros: str = "keep",
    tol: float | None = None,
    solver: str = "auto",
    seed: Seed = None,
    *,
    max_iter: int = 20_000,
    memory_limit: float = exact.MEMORY_LIMIT,
    n_jobs: int = -1,
    show_progress: bool = True,
) -> Model:
    """The distribution closest to the prior among those that fit the tables best.

    Consistent tables are reproduced. Conflicting ones get the compromise with the least weighted sum of
    KL(table || model), which does not depend on their order.

    Parameters
    ----------
    prior
        A `Model`, a pgmpy model, or one or more tables, which multiply. Its zeros always hold.
    zeros
        "keep": a zero in any table stays a zero. "relax": a zero is only a cell that was not observed.
    tol
        The largest distance of a cell from the optimum: 1e-6 if exact, and 0.015 if stochastic.
    solver
        "auto", "scaling", "lbfgs", "newton" or "stochastic". "auto" is exact wherever that is affordable.
    seed
        For the stochastic solver.

    Raises
    ------
    InfeasibleError
        If zeros rule out a cell that a table fills.
    ConvergenceError
        If `tol` is missed. Its `model` is the best fit so far.

    Examples
    --------
    >>> import pandas as pd
    >>> polls = [pd.Series(counts, pd.Index(["no", "yes"], name="vote")) for counts in ([90, 210], [50, 50])]
    >>> min_relative_entropy(KnowledgeBase(polls)).table("vote").round(3).to_dict()
    {'no': 0.35, 'yes': 0.65}

    References
    ----------
    Y. Li and C. V. Deutsch, Numerical implementation of minimum relative entropy in discrete multivariate
    probability estimation.
    """
    check_knowledge_base(kb)
    check_choice("zeros", zeros, ["keep", "relax"])
    check_choice("solver", solver, _SOLVERS)
    if tol is not None and not (isinstance(tol, Real) and 0 < tol < 1):
        raise InputError(f"tol is {tol!r}; give a number between 0 and 1.")
    steps, seed = (
        check_count("max_iter", max_iter, 1),
        None if seed is None else generator(seed),
    )
    options: dict[str, Any] = {
        "memory_limit": memory_limit,
        "n_jobs": n_jobs,
        "show_progress": show_progress,
    }
    kb, potential = with_prior(kb, prior)
    family, allowed = (
        Family(kb.layout, potential),
        (kb.probabilities > 0) | (zeros == "relax"),
    )
    if solver != "stochastic":
        _choose_plan(family, allowed, solver, checked_memory_limit(memory_limit))
    allowed = possible_cells(kb, family, allowed)
    tables, tol = (
        (kb.probabilities, kb.weights[kb.order], allowed),
        tol or (EXACT_TOLERANCE if family.plan else SAMPLED_TOLERANCE),
    )
    with progress("Fitting", show_progress, unit=" steps") as bar:
        budget = Budget(steps, _FIT_SECONDS, bar.update)
        if family.plan:
            family, fit = _fit_exactly(family, *tables, tol, budget, solver)
        else:
            fit = fit_by_sampling(family, *tables, tol, budget, generator(seed), n_jobs)
    report = Report(
        kb,
        _METHOD,
        fit.converged,
        tol,
        fit.marginals,
        fit.standard_errors,
        budget.errors,
    )
    model = Model(
        kb.domain, family.potential(fit.theta), kb, report, fit.mixture, **options
    )
    if not fit.converged:
        raise ConvergenceError(
            f"The fit did not reach the tolerance {tol:g} in {len(budget.errors):,} steps, and is up to "
            f"{report.max_error:.2g} from the tables. {_advice(solver, fit)} The error's .model is the best so far.",
            model,
        )
    return model


def _fit_exactly(
    family: Family,
    given: Array,
    weights: Array,
    allowed: Array,
    tol: float,
    budget: Budget,
    solver: str,
) -> tuple[Family, Fit]:
    """First assume that the reconciled tables have a joint distribution, as they nearly always do."""
    if targets := local_targets(family.regions, given, weights, allowed):
        fit = project(family, targets, tol, budget, solver)
        if fit.converged or solver == "scaling" or not budget.left:
            return family, fit
    cliques = (
        narrow_cliques(family.layout)
        if Covariance(family, allowed, False).seconds > _HESSIAN_SECONDS
        else []
    )
    if cliques and (
        found := reconcile_within(family, cliques, given, weights, allowed)
    ):  # large, but narrow
        targets, narrowed = found[0], family.times(found[1])
        narrowed.plan = exact.plan(narrowed.layout)
        if (
            narrowed.plan
            and (
                fit := project(narrowed, targets, tol, budget, solver, _LONG_PATIENCE)
            ).converged
        ):
            return narrowed, fit
    rough = compromise(
        family, given, weights, allowed, tol / 2, budget, solver == "newton"
    )
    if not rough.converged:
        return family, rough
    # Its parameters are huge. Fitting its marginals afresh gives ones that can be exported and sampled.
    marginals = np.where((given > 0) | (rough.marginals > _EMPTY), rough.marginals, 0)
    fit = project(
        family,
        Targets(marginals, marginals > 0),
        tol / 2,
        budget,
        solver,
        _LONG_PATIENCE,
    )
    return family, fit if fit.converged else rough


def _choose_plan(
    family: Family, allowed: Array, solver: str, memory_limit: float
) -> None:
    plan = exact.plan(
        family.layout,
        _PASS_SECONDS if solver == "auto" else exact.AFFORDABLE_SECONDS,
        memory_limit,
    )
    family.plan = (
        exact.enumerate_states(family.layout, family.legal(allowed), plan, memory_limit)
        or plan
    )
    if not family.plan and solver != "auto":
        raise TooLargeError(
            f'The solver "{solver}" needs exact inference, which is too costly for these tables. '
            'Use solver="stochastic", or raise memory_limit.'
        )
    if (
        solver == "newton"
        and Covariance(family, allowed, True).seconds > _NEWTON_SECONDS
    ):
        raise TooLargeError(
            f'The solver "newton" is for small problems, not {len(allowed):,} cells. Use solver="lbfgs".'
        )


def _advice(solver: str, fit: Fit) -> str:
    if solver in ("scaling", "newton"):
        return 'Tables that conflict, or that force zeros, need solver="lbfgs".'
    if not fit.mixed:
        return (
            "The model has modes that chains do not move between, as when many variables follow a few strong "
            "classes. Fit each class apart, smooth the tables heavily, or use fewer variables."
        )
    return "Smooth the tables, or raise tol or max_iter."
