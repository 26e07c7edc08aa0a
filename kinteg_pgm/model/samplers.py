"""The public Markov chain classes. They always run chains, even where a model could answer exactly."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from ..core.errors import InputError, check_choice, check_count
from ..core.runtime import Seed, generator
from ..inference.engines import Sampled
from ..inference.mcmc import Schedule, Scheme, Settings, anneal
from ..knowledge.domain import Label
from .model import as_model
from .questions import Answering, LabelledEvidence, Mode

if TYPE_CHECKING:
    from pgmpy.factors.discrete import DiscreteFactor


class _Chains(Answering):
    def __init__(self, model: Any, n_jobs: int, show_progress: bool) -> None:
        model = as_model(model)
        self.domain, self.potential, self.kb, self._mixture = (
            model.domain,
            model.potential,
            model.kb,
            model.mixture,
        )
        self.n_jobs, self.show_progress = n_jobs, show_progress


class _Sampler(_Chains):
    """What is left at None is chosen from the diagnostics; what is given is run as given.

    Unless `burn_in` is given, chains that do not mix get stronger moves, and then raise `ConvergenceError`.
    """

    _scheme: Scheme

    def sample(
        self,
        size: int,
        evidence: LabelledEvidence = None,
        chains: int | None = None,
        burn_in: int | None = None,
        thin: int | None = None,
        seed: Seed = None,
    ) -> pd.DataFrame:
        """Rows of labels, in categorical columns. Neighbouring rows come from different chains."""
        return self._sample(self._sampled(chains, burn_in, thin), size, evidence, seed)

    def query(
        self,
        variables: Any,
        evidence: LabelledEvidence = None,
        chains: int | None = None,
        burn_in: int | None = None,
        thin: int | None = None,
        seed: Seed = None,
    ) -> "DiscreteFactor":
        """The joint distribution of some variables, with a standard error under 0.002 in every cell."""
        return self.domain.factor(
            *self._query(
                self._sampled(chains, burn_in, thin), variables, evidence, seed
            )
        )

    def marginals(
        self,
        evidence: LabelledEvidence = None,
        chains: int | None = None,
        burn_in: int | None = None,
        thin: int | None = None,
        seed: Seed = None,
    ) -> "dict[Label, DiscreteFactor]":
        """The distribution of every unobserved variable, from one run."""
        return self._marginals(
            self._sampled(chains, burn_in, thin), evidence, seed, self.domain.factor
        )

    def _sampled(
        self, chains: int | None, burn_in: int | None, thin: int | None
    ) -> Sampled:
        settings = Settings(chains, burn_in, thin, self.n_jobs, self.show_progress)
        return Sampled(self.potential, self._mixture, self._scheme, settings)


class GibbsSampler(_Sampler):
    """The Gibbs sampler (JB 6.2), for a `Model` or any discrete pgmpy model.

    Parameters
    ----------
    blocks
        Lists of variables to update together. Variables that zeros tie are also grouped without being asked.
    scan
        "systematic" visits every variable in turn; "random" makes as many visits, at random.
    """

    def __init__(
        self,
        model: Any,
        blocks: Sequence[Sequence[Label]] = (),
        scan: str = "systematic",
        *,
        n_jobs: int = -1,
        show_progress: bool = True,
    ) -> None:
        super().__init__(model, n_jobs, show_progress)
        self._scheme = Scheme(
            None,
            _is_random(scan),
            [self.domain.variables(block) for block in blocks or ()],
        )


class MetropolisSampler(_Sampler):
    """The Metropolis-Hastings sampler (JB 6.3), for a `Model` or any discrete pgmpy model.

    Parameters
    ----------
    proposal
        By default, any other state of the variable with equal chance. Your own need not be symmetric. It is
        a dict from variables to matrices [current, proposed], as DataFrames or in the order of `state_names`;
        one matrix for all variables; or a function `(variable, current) -> {proposed: chance}`.
    scan
        "random" picks each variable at random, as the paper does; "systematic" visits them in turn.
    """

    def __init__(
        self,
        model: Any,
        proposal: Any = None,
        scan: str = "random",
        *,
        n_jobs: int = -1,
        show_progress: bool = True,
    ) -> None:
        super().__init__(model, n_jobs, show_progress)
        if not isinstance(proposal, Mapping):
            proposal = (
                {} if proposal is None else dict.fromkeys(self.domain.names, proposal)
            )
        matrices = {
            self.domain.variable(name): self._matrix(name, given)
            for name, given in proposal.items()
        }
        self._scheme = Scheme(matrices, _is_random(scan))

    def _matrix(self, name: Label, given: Any) -> np.ndarray:
        v, states = self.domain.variable(name), self.domain.state_names[name]
        matrix = np.zeros((len(states), len(states)))
        problem = InputError(
            f"The proposal for {name!r} needs {len(states)} rows of chances that are at least 0 and sum to 1."
        )
        try:
            if isinstance(given, pd.DataFrame):
                rows = given.to_dict("index")
            elif callable(given):
                rows = {state: dict(given(name, state)) for state in states}
            else:
                rows = {
                    s: dict(zip(states, row, strict=True))
                    for s, row in zip(states, given, strict=True)
                }
            chances = [
                (current, proposed, float(p))
                for current, row in rows.items()
                for proposed, p in row.items()
            ]
        except (TypeError, ValueError) as error:
            raise problem from error
        for current, proposed, chance in chances:
            matrix[self.domain.state(v, current), self.domain.state(v, proposed)] = (
                chance
            )
        if not (
            matrix.min() >= 0 and np.allclose(matrix.sum(axis=1), 1, rtol=0, atol=1e-6)
        ):
            raise problem
        return matrix


class SimulatedAnnealing(_Chains):
    """The search for the most probable state (JB 6.4), for a `Model` or any discrete pgmpy model.

    Parameters
    ----------
    schedule
        "auto"; "logarithmic", the paper's, which is far too slow for most uses; a sequence with an inverse
        temperature for each sweep; or a function from the sweep's number, from 1, to one.
    sweeps
        The schedule's length. By default "auto" doubles it until the best state stops improving, and the
        others take 1,000.
    restarts
        How many chains cool at once, 128 by default.
    """

    def __init__(
        self,
        model: Any,
        schedule: Schedule = "auto",
        sweeps: int | None = None,
        restarts: int | None = None,
        *,
        n_jobs: int = -1,
        show_progress: bool = True,
    ) -> None:
        super().__init__(model, n_jobs, show_progress)
        self.schedule = schedule
        self.sweeps = None if sweeps is None else check_count("sweeps", sweeps, 1)
        self.restarts = (
            None if restarts is None else check_count("restarts", restarts, 1)
        )

    def map_query(
        self,
        variables: Any = None,
        evidence: LabelledEvidence = None,
        seed: Seed = None,
    ) -> Mode:
        """The best joint state found, projected on `variables` (JB 3.2)."""
        observed = self.domain.evidence(evidence)
        asked = (
            self.domain.unobserved(observed)
            if variables is None
            else self.domain.variables(variables, observed)
        )
        settings = Settings(
            self.restarts, n_jobs=self.n_jobs, show_progress=self.show_progress
        )
        with self._explaining(observed):
            best = anneal(
                self.potential.given(observed),
                generator(seed),
                self.schedule,
                self.sweeps,
                settings,
            ).tolist()
        return self._mode({v: best[v] for v in asked}, exact=False)


def _is_random(scan: str) -> bool:
    check_choice("scan", scan, ["systematic", "random"])
    return scan == "random"
