import os
import subprocess
import sys
from pathlib import Path

import numba
import numpy as np
import pytest

from weald.runtime import simd
from weald.runtime.pointers import pointers
from weald.runtime.simd_math import vector_log


@numba.njit
def keep_above(values, least, out):
    vector = simd.load(pointers(values))
    simd.store_where(pointers(out), vector, vector > least)
    return simd.count_bits(simd.bits(vector > least))


@numba.njit
def summarise(values, rows):
    vector = simd.gather(pointers(values), pointers(rows), 2)
    counted = simd.count_where(vector > 0, simd.splat(5, vector))
    return (
        simd.total(vector),
        simd.smallest(vector),
        simd.largest(simd.fourfold(vector)),
        simd.total(counted),
    )


@numba.njit
def logarithms(values, precise):
    simd.store(pointers(values), vector_log(simd.load(pointers(values)), precise))


def test_masked_lanes_are_packed_in_their_order():
    random, out = np.random.default_rng(0), np.zeros(32, np.float32)
    for _ in range(300):
        values, least = random.random(16, np.float32), np.float32(random.uniform(-0.1, 1.1))
        count = keep_above(values, least, out)
        assert out[:count].tolist() == values[values > least].tolist()


def test_gathers_and_reductions_match_numpy():
    random = np.random.default_rng(1)
    values, rows = random.integers(-500, 500, 200, np.int16), random.integers(0, 100, 16, np.uint32)
    picked = values[2 * rows]
    assert summarise(values, rows) == (picked.sum(), picked.min(), picked.max(), 80 + (picked > 0).sum())


@pytest.mark.parametrize(("dtype", "tolerance"), [(np.float32, 1e-6), (np.float64, 1e-15)])
def test_the_vector_logarithm_is_as_precise_as_its_type(dtype, tolerance):
    values = np.array([*np.geomspace(1e-20, 1e20, 12), 1, 0.7071, 1.4142, 1.4143], dtype)
    expected = np.log(values.astype(np.float64))
    logarithms(values, dtype is np.float64)
    np.testing.assert_allclose(values, expected, rtol=tolerance, atol=tolerance)


FIT = """
import hashlib, numpy as np, weald
random = np.random.default_rng(0)
X = random.normal(size=(3000, 20)).astype(np.float32)
X[random.random(X.shape) < 0.05] = np.nan
y = np.nansum(X[:, :3], axis=1)
model = weald.RandomForestRegressor(8, max_features=0.5, min_samples_leaf=2, refine=False, random_state=0)
print(hashlib.sha256(model.fit(X, y).predict(X).tobytes()).hexdigest())
"""


@pytest.mark.parametrize(
    "target",
    [
        {"NUMBA_CPU_NAME": "generic"},
        pytest.param(
            {"NUMBA_CPU_NAME": "haswell", "NUMBA_CPU_FEATURES": "+avx2,+bmi,+bmi2,+popcnt"},
            marks=pytest.mark.skipif(
                not np._core._multiarray_umath.__cpu_features__.get("AVX2"),
                reason="needs a processor with AVX2",
            ),
        ),
    ],
    ids=["generic", "avx2"],
)
def test_other_processors_grow_the_same_forest(target, capsys):
    exec(FIT, {})
    source = str(Path(simd.__file__).parents[2])
    environment = os.environ | target | {"PYTHONPATH": source}
    other = subprocess.run([sys.executable, "-c", FIT], env=environment, capture_output=True, text=True)
    assert other.stdout == capsys.readouterr().out, other.stderr
