from collections import Counter

import numpy as np
import pytest

from torchrecords._order.permutation import make_key, permute, shuffled


@pytest.mark.parametrize("size", [1, 2, 7, 1024, 1025, 4096, 4097, 100_003])
def test_a_permutation_has_every_element_once(size):
    assert sorted(permute(np.arange(size), size, make_key(0))) == list(range(size))


@pytest.mark.parametrize("size", [2, 7, 1024, 1025, 4096, 4097])
def test_a_permutation_leaves_one_element_in_place_on_average(size):
    elements = np.arange(size)
    unmoved = [(permute(elements, size, make_key(key)) == elements).sum() for key in range(200)]
    assert np.mean(unmoved) == pytest.approx(1, abs=0.3)  # Four standard errors.


@pytest.mark.parametrize("size", [5, 1500])
def test_any_element_is_as_likely_to_land_anywhere(size):
    pairs = Counter(
        tuple(permute(np.arange(2), size, make_key(k)) * 5 // size) for k in range(5000)
    )
    cells = 20 if size == 5 else 25
    chi_squared = sum((count - 5000 / cells) ** 2 / (5000 / cells) for count in pairs.values())
    assert len(pairs) == cells
    assert chi_squared < 55  # Exceeded by chance once in 3,000.


def test_neighbours_are_scattered_and_keys_do_not_collide():
    first, second = (permute(np.arange(10**5), 10**5, make_key(*key)) for key in [(1, 2), (2, 1)])
    for a, b in [(first[1:], first[:-1]), (first, np.arange(10**5)), (first, second)]:
        assert abs(np.corrcoef(a, b)[0, 1]) < 0.015


@pytest.mark.parametrize("size", [1, 2, 9, 16, 17, 100, 4099])
def test_a_stratified_shuffle_visits_the_halves_in_turn(size):
    depth = min(3, size.bit_length() - 1)
    for key in make_key("strata"):
        settings = (np.array([own]) for own in (size, key, 1, depth))
        images = shuffled(np.arange(size), *settings)
        assert sorted(images) == list(range(size))
        if depth:
            halves = sorted([sorted(images[0::2]), sorted(images[1::2])])
            assert halves[0] + halves[1] == list(range(size))


def test_each_period_takes_one_value_from_each_stratum():
    whole, place = np.divmod(np.arange(60), 6)
    settings = (np.array([own]) for own in (60, make_key(1)[0], 6, 4))
    images = shuffled(whole * 8 + place, *settings)
    assert sorted(images) == list(range(60))
    assert (np.sort(images.reshape(10, 6) // 10) == np.arange(6)).all()
