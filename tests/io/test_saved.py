import datetime
import json
import subprocess
import sys
import zipfile
from contextlib import suppress
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import kinteg_pgm as kp
from tests.reference import clustered_records, model_of, table

VERSION_1 = Path(__file__).with_name("version-1.kinteg")
VERSION_2 = Path(__file__).with_name("version-2.kinteg")


def small_kb():
    return kp.KnowledgeBase(
        {
            "census": table("AB", [[30, 10], [20, 40]]),
            "survey": table("CB", [[5, 0], [20, 25]]),
        },
        [2, 1],
    )


def records_with_gaps():
    rows = {
        "car": [0, 0, 1, 1, 1, None, 0],
        "pet": ["a", "b", "a", "b", None, "a", "a"],
    }
    return kp.KnowledgeBase.from_data(pd.DataFrame(rows))


def statements_kb():
    ages = pd.Index([10, 20, 40], name="age")
    jobs = pd.Series({"yes": 60, "no": 20}).rename_axis("job")
    study = pd.DataFrame([[50, 30, 20], [10, np.nan, np.nan]], ["young", "old"])
    study = study.rename_axis(index="band", columns="trips")
    total = pd.Series({"old": 100}).rename_axis("band")
    return kp.KnowledgeBase(
        {
            "ages": kp.Table(pd.Series([20, 10, 70], ages), exact=True),
            "noisy": kp.Table(pd.Series([25, -3, 70], ages), noise=9.5),
            "jobs": kp.Table(
                jobs, where={"age": (20, 40)}, otherwise="none", rounded=5
            ),
            "study": kp.Table(study, given="band", total=total),
            "range": kp.Probability({"job": "yes"}, {"age": [20]}, between=(0.1, 0.2)),
            "mean": kp.Mean(
                "trips", 1.3, values={0: 0, 1: 1, 2: 3}, standard_error=0.1
            ),
            "survey": records_with_gaps(),
        },
        state_names={"band": ["young", "old"]},
        derived={"band": pd.Series(["young", "young", "old"], ages)},
    )


def rewritten(source, target, change):
    with zipfile.ZipFile(source) as archive:
        members = {name: archive.read(name) for name in archive.namelist()}
    description = json.loads(members["model.json"])
    change(description)
    with zipfile.ZipFile(target, "w") as archive:
        for name, content in (
            members | {"model.json": json.dumps(description)}
        ).items():
            archive.writestr(name, content)
    return target


@pytest.mark.parametrize("method", [kp.min_relative_entropy, kp.barycenter])
def test_tables_weights_and_report_come_back(tmp_path, method):
    model = method(small_kb())
    kp.save(model, tmp_path / "model")
    loaded = kp.load(tmp_path / "model")
    assert type(loaded) is type(model) and loaded.kb.factors == model.kb.factors
    assert loaded.kb.overview().equals(model.kb.overview()) and loaded.kb.weighted
    assert loaded.report.tables.equals(
        model.report.tables
    ) and loaded.report.history.equals(model.report.history)
    assert np.array_equal(getattr(loaded, "gamma", ()), getattr(model, "gamma", ()))


@pytest.mark.parametrize("make", [statements_kb, records_with_gaps])
def test_statements_derived_variables_and_records_come_back(tmp_path, make):
    model = kp.min_relative_entropy(make())
    kp.save(model, tmp_path / "model")
    loaded = kp.load(tmp_path / "model")
    assert loaded.state_names == model.state_names
    assert loaded.report.cells.equals(model.report.cells)
    assert repr(loaded.report) == repr(model.report)
    assert loaded.sample(50, seed=1).equals(model.sample(50, seed=1))
    refitted = kp.min_relative_entropy(loaded.kb)
    assert refitted.report.marginals == pytest.approx(model.report.marginals, abs=1e-9)
    kp.save(loaded, tmp_path / "again")
    assert (tmp_path / "again").read_bytes() == (tmp_path / "model").read_bytes()


def test_a_version_2_file_opens_whole():
    model = kp.load(VERSION_2)
    assert model.table("band")["young"] == pytest.approx(0.3, abs=1e-5)
    assert model.table("job", {"age": 10})["none"] == pytest.approx(1)
    assert model.kb.names == statements_kb().names
    assert model.report.cells.set_index("table").loc["mean", "given"] == 1.3


def test_labels_keep_their_types(tmp_path):
    labels = [
        "007",
        7,
        0.5,
        float("inf"),
        True,
        (1, "a"),
        np.int8(3),
        b"x",
        frozenset({1, "b"}),
        "é\ud800",
    ]
    labels += [
        pd.Interval(0, 5),
        pd.Timestamp("2020-01-02 03:04"),
        datetime.date(2021, 1, 1),
        pd.Period("2020Q1"),
    ]
    factor = table([("x", 1)], np.arange(1, len(labels) + 1))
    factor.state_names = {("x", 1): labels}
    kp.save(model_of([factor]), tmp_path / "model")
    loaded = kp.load(tmp_path / "model")
    assert [(type(s), s) for s in loaded.state_names["x", 1]] == [
        (type(s), s) for s in labels
    ]
    assert loaded.query([("x", 1)]).values == pytest.approx(
        factor.values / factor.values.sum()
    )


def test_a_new_process_gives_the_same_rows(tmp_path):
    kb = kp.KnowledgeBase.from_data(
        clustered_records(np.random.default_rng(0), 2000, [3] * 8)
        .astype(str)
        .rename(columns=str)
    )
    models = [
        kp.min_relative_entropy(kb, seed=0, memory_limit=limit) for limit in (0, 1e9)
    ]
    for i, model in enumerate(models):
        model.query(["1", "2", "3"], {"0": "1"})
        kp.save(model, tmp_path / str(i))
    script = (
        "import kinteg_pgm as kp\n"
        "for i in '01': print(kp.load(i).sample(300, seed=4).to_csv(), end='')"
    )
    printed = subprocess.run(
        [sys.executable, "-c", script],
        cwd=tmp_path,
        capture_output=True,
        text=True,
        check=True,
    ).stdout
    assert (
        printed == "".join(model.sample(300, seed=4).to_csv() for model in models)
        and models[0].mixture
    )


def test_a_version_1_file_opens_whole():
    model = kp.load(VERSION_1)
    assert model.state_names == {
        "age": ["young", "old"],
        "sex": ["F", "M"],
        "job": [1, 0],
    }
    assert model.kb.names == ["census", "survey"] and model.kb.totals.tolist() == [
        100,
        50,
    ]
    assert model.table("job", {"age": "young"})[1] == pytest.approx(0.275, abs=0.015)
    assert (
        model.report.converged
        and model.mixture
        and "standard_error" in model.report.tables
    )


def test_a_failed_save_leaves_the_old_file(tmp_path):
    (tmp_path / "model").write_text("old")
    factor = table("A", [1, 2])
    factor.state_names = {"A": [object(), 1]}
    with pytest.raises(kp.InputError, match="cannot be saved"):
        kp.save(model_of([factor]), tmp_path / "model")
    assert [path.read_text() for path in tmp_path.iterdir()] == ["old"]


def test_a_newer_file(tmp_path):
    with pytest.raises(kp.InputError, match=r"version 3.*Upgrade"):
        kp.load(
            rewritten(
                VERSION_1,
                tmp_path / "model",
                lambda description: description.update(version=3),
            )
        )


def test_damage_is_found_or_harmless(tmp_path):
    content, rng, path = (
        VERSION_1.read_bytes(),
        np.random.default_rng(0),
        tmp_path / "model",
    )
    expected = kp.load(VERSION_1).table(["age", "job"])
    for place in [
        *rng.integers(len(content), size=150),
        *range(len(content) - 600, len(content), 3),
    ]:
        path.write_bytes(content[:place])
        with pytest.raises(kp.InputError, match="damaged"):
            kp.load(path)
        path.write_bytes(
            content[:place]
            + bytes([content[place] ^ 1 << rng.integers(8)])
            + content[place + 1 :]
        )
        with suppress(kp.KintegError):
            loaded = kp.load(path)
            assert (
                loaded.table(["age", "job"]).equals(expected)
                and loaded.mixture
                and loaded.report.standard_errors.any()
            )


@pytest.mark.parametrize("source", [VERSION_1, VERSION_2], ids=["1", "2"])
def test_fuzzed_descriptions_give_a_model_or_our_error(tmp_path, source):
    rng = np.random.default_rng(0)

    def change(node):
        key = (
            list(node)[rng.integers(len(node))]
            if isinstance(node, dict)
            else rng.integers(len(node))
        )
        if isinstance(node[key], dict | list) and node[key] and rng.random() < 0.8:
            return change(node[key])
        node[key] = [
            None,
            -1,
            0,
            1,
            10**30,
            0.5,
            "x",
            [],
            {},
            [[0, 9]],
            {"float": []},
            True,
        ][rng.integers(12)]
        return None

    for _ in range(400):
        with suppress(kp.KintegError):
            model = kp.load(rewritten(source, tmp_path / "model", change))
            assert len(model.sample(3, seed=0)) == 3 and repr(model)
