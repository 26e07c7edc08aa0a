import numpy as np
from threadpoolctl import threadpool_info, threadpool_limits

import kinteg_pgm as kp
from kinteg_pgm.core.runtime import blas_threads
from kinteg_pgm.inference.exact import product
from tests.reference import clustered_records


def threads():
    return next(x["num_threads"] for x in threadpool_info() if "numpy" in x["filepath"])


def test_limits_on_blas_may_end_in_any_order():
    with threadpool_limits(2):
        first, second = blas_threads(1), blas_threads(2)
        first.__enter__()
        second.__enter__()
        assert threads() == 1
        first.__exit__(None, None, None)
        second.__exit__(None, None, None)
        assert threads() == 2


def test_n_jobs_limits_blas_in_a_fit_and_in_a_query(monkeypatch):
    seen = set()
    normalise = product._normalise_columns

    def watched(*arguments):
        seen.add(threads())
        return normalise(*arguments)

    monkeypatch.setattr(product, "_normalise_columns", watched)
    monkeypatch.setattr(product, "_WORTH_THREADS", 0)
    records = clustered_records(np.random.default_rng(0), 5000, [3] * 11)
    with threadpool_limits(2):
        model = kp.min_relative_entropy(kp.KnowledgeBase.from_data(records), n_jobs=1)
        model.marginals()
        assert seen == {1}
        model.n_jobs = -1
        model.marginals()
        assert seen == {1, 2}
