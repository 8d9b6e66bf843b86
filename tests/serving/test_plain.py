import datetime as dt
from decimal import Decimal

import numpy as np
import pytest

from stream_boost import storage
from stream_boost.encoding.values import interpret
from stream_boost.serving.features import plain


@pytest.mark.parametrize("nominal", [False, True])
@pytest.mark.parametrize(
    "value",
    [
        dt.datetime(2024, 5, 1, 12),
        Decimal("1.5"),
        np.int64(2**60 + 1),
        np.True_,
        np.str_("007"),
        np.float32(0.1),
        np.datetime64("2024-05-01"),
    ],
)
def test_a_stored_value_means_what_it_did(value, nominal):
    stored = storage.loads(storage.dumps("x", {"a": plain("a", value)}))[1]["a"]
    assert interpret("a", stored, nominal) == interpret("a", value, nominal)
