"""Random numbers as a function of a seed and a counter, so a saved model resumes exactly."""

import math

import numpy as np

from stream_boost.core.jit import inner

_LARGEST_POISSON_STEP = 500.0  # exp(-mean) must not underflow


@inner
def uniform(seed: int, counter: int) -> float:
    """The `counter`-th number in [0, 1) of the SplitMix64 sequence that starts at `seed`."""
    bits = np.uint64(seed) + np.uint64(counter) * np.uint64(0x9E3779B97F4A7C15)
    bits = (bits ^ (bits >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    bits = (bits ^ (bits >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    bits ^= bits >> np.uint64(31)
    return float(np.int64(bits >> np.uint64(11)) * 2.0**-53)


def generator(seed: int) -> np.ndarray:
    """A seed and a counter, for `draw`."""
    return np.array([seed, 0], np.int64)


def derive_seed(seed: int, purpose: int) -> int:
    """A seed whose sequence is unrelated to those of other seeds and purposes."""
    return int(np.random.SeedSequence([seed, purpose]).generate_state(1, np.uint64)[0] >> 1)


@inner
def draw(rng: np.ndarray) -> float:
    rng[1] += 1
    return uniform(rng[0], rng[1])


@inner
def poisson(rng: np.ndarray, mean: float) -> int:
    """Invert the Poisson distribution, with one draw for each 500 of the mean."""
    total = 0
    while mean > 0.0:
        part = mean if mean < _LARGEST_POISSON_STEP else _LARGEST_POISSON_STEP
        mean -= part
        count, chance = 0, math.exp(-part)
        remaining = draw(rng) - chance
        while remaining > 0.0 and chance > 0.0:
            count += 1
            chance *= part / count
            remaining -= chance
        total += count
    return total
