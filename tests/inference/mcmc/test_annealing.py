import numpy as np
import pandas as pd
import pytest

import kinteg_pgm as kp
from tests.reference import joint_of, model_of, random_factors, table


@pytest.mark.parametrize(
    "schedule",
    ["auto", "logarithmic", np.linspace(0, 5, 50), lambda sweep: sweep / 100],
)
@pytest.mark.parametrize("seed", range(5))
def test_the_joint_mode_with_evidence_and_zeros(schedule, seed):
    factors = random_factors(np.random.default_rng(seed), 7, 16, 0.1)
    joint = joint_of(factors)[0]
    annealer = kp.SimulatedAnnealing(model_of(factors), schedule)
    mode = annealer.map_query(evidence={0: 0}, seed=0)
    assert joint[tuple(mode[v] for v in range(1, 7))] == pytest.approx(joint.max())
    assert not mode.exact
    assert annealer.map_query([3, 1], {0: 0}, seed=0) == {3: mode[3], 1: mode[1]}


def test_a_projected_mode_is_not_the_marginal_mode():
    model = model_of([table("AB", [[4, 0], [3, 3]])])
    assert kp.SimulatedAnnealing(model).map_query(["A"], seed=0) == {"A": 0}
    assert model.map_query(["A"]) == {"A": 1}


@pytest.mark.parametrize("schedule", ["fast", [], [1, -1], lambda sweep: "cold"])
def test_bad_schedules(schedule):
    with pytest.raises(kp.InputError, match="schedule"):
        kp.SimulatedAnnealing(model_of([table("A", [1, 2])]), schedule).map_query()


@pytest.mark.parametrize("name", ["Grids_11", "Grids_12", "DBN_11", "Segmentation_12"])
def test_exact_optima_for_nine_seeds_in_ten(data, name):
    model = kp.read_uai(data / "uai" / f"{name}.uai")
    modes = [
        model.map_query(),
        *(kp.SimulatedAnnealing(model).map_query(seed=seed) for seed in range(10)),
    ]
    best, *found = model.log_probability(pd.DataFrame(modes))
    assert np.isclose(found, best, rtol=0, atol=1e-8).sum() >= 9
