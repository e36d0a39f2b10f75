import struct

import numpy as np
import pytest

from covaria.runtime.engine.library import engine
from covaria.runtime.engine.state import Quadratic, SelfTest
from covaria.runtime.engine.struct import CHECKED


def test_an_array_that_is_left_out_or_has_the_wrong_shape_is_an_error():
    with pytest.raises(TypeError, match="Quadratic needs upper"):
        Quadratic({"coordinate": 3}, lower=np.zeros(3))
    with pytest.raises(struct.error, match="expected 3 items"):
        Quadratic({"coordinate": 3}, lower=np.zeros(3), upper=[0.0, 1.0])
    with pytest.raises(TypeError, match=r"upper must be .* \(3,\)"):
        Quadratic({"coordinate": 3}, lower=np.zeros(3), upper=np.zeros(2))


def test_threads_share_results_and_not_scratch():
    first = Quadratic({"coordinate": 2}, lower=np.zeros(2), upper=np.ones(2))
    second = first.for_thread()
    first.change[:] = first.tilt[:] = 7
    assert (second.change.tolist(), second.tilt.tolist()) == ([7, 7], [0, 0])


def test_a_failing_assert_in_compiled_code_is_raised_with_its_place():
    self_test = SelfTest({})
    with pytest.raises(AssertionError, match=r"not positive definite.*self_test\.py"):
        engine("try_out")(self_test.address, 0, 1)


@pytest.mark.skipif(not CHECKED, reason="needs COVARIA_CHECKED=1")
def test_the_checked_engine_names_the_function_that_leaves_an_array():
    self_test = SelfTest({})
    self_test.matrix[:] = np.eye(2)
    with pytest.raises(IndexError, match=r"jets\.add_all"):
        engine("try_out")(self_test.address, 0, 2)
