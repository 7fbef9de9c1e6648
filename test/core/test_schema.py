import math
from dataclasses import dataclass

import pytest

from floodscout_core.errors import InputError
from floodscout_core.runtime.schema import Settings, option


@dataclass(frozen=True, kw_only=True)
class Heights(Settings):
    height_m: float | None = option(None, "Above the water.")


@pytest.mark.parametrize(
    ("given", "held"),
    [(None, None), ("", None), (0, 0.0), ("0", 0.0), (4, 4.0), (" -12.5 ", -12.5), (1e-7, 1e-7)],
)
def test_an_optional_number_is_held_as_a_number_however_it_is_given(given, held):
    assert repr(Heights(height_m=given).height_m) == repr(held)


@pytest.mark.parametrize("given", ["4 m", "4,5", "nan", math.nan, math.inf, 1e6, True, False, [4]])
def test_an_optional_number_refuses_what_is_not_a_plain_number(given):
    with pytest.raises(InputError, match=r"height_m is .*: give a plain number"):
        Heights(height_m=given)
