import numpy as np
import pytest
from gymnasium import spaces
from gymnasium.vector.utils import batch_space, iterate

from ssbrl.spaces import Index, Names, table_shape

PAIR = spaces.Tuple([spaces.Discrete(2, start=1), spaces.Discrete(3)])
SPACES = [
    spaces.Discrete(4, start=-2),
    spaces.MultiDiscrete([2, 3], start=[1, -1]),
    spaces.MultiDiscrete([[2, 2], [1, 3]]),
    spaces.MultiBinary(3),
    PAIR,
    spaces.Tuple([PAIR, spaces.MultiDiscrete([2, 2])]),
    spaces.Dict(a=spaces.Discrete(2), b=PAIR),
]


@pytest.mark.parametrize("space", SPACES, ids=str)
def test_numbering_goes_both_ways_singly_and_in_gymnasiums_batches(space):
    index = Index(space)
    numbers = np.arange(index.size)
    elements = [index.element(number) for number in numbers.tolist()]
    assert all(element in space for element in elements)
    assert [index(element) for element in elements] == numbers.tolist()
    batch, batched = index.elements(numbers), batch_space(space, index.size)
    assert batch in batched
    assert index.numbers(batch).tolist() == numbers.tolist()
    assert [index(element) for element in iterate(batched, batch)] == numbers.tolist()


@pytest.mark.parametrize("element", [(2, 1), [2, 1], np.array([2, 1]), (np.int8(2), True)])
def test_components_count_in_c_order_from_their_start(element):
    assert Index(PAIR)(element) == 4


def test_small_integer_types_do_not_overflow():
    index = Index(spaces.Tuple([spaces.Discrete(200, start=-100), spaces.Discrete(256)]))
    assert index((np.int8(99), np.uint8(255))) == index.size - 1
    assert index((np.uint8(0), np.int8(0))) == 100 * 256


@pytest.mark.parametrize("element", [(0, 0), (1, 3), (1,), (1, 0, 0), (1, 0.5), "ab", None, 1])
def test_an_element_outside_the_space_is_named(element):
    with pytest.raises(ValueError, match="Unknown observation"):
        Index(PAIR)(element)


def test_a_batch_is_not_one_element():
    with pytest.raises(ValueError, match="batch of 2"):
        Index(spaces.Discrete(3))([0, 1])


def test_names_may_be_any_hashables():
    space = Names([np.str_("a"), (1, 2), 7])
    index = Index(space)
    assert [index("a"), index((1, 2)), index(np.int64(7))] == [0, 1, 2]
    assert index.elements(np.array([1, 1])).tolist() == [(1, 2), (1, 2)]
    assert space.sample(mask=np.int8([0, 0, 1])) == 7
    with pytest.raises(ValueError, match="Unknown observation 'b'"):
        index("b")


def test_continuous_and_oversized_spaces_are_refused():
    with pytest.raises(ValueError, match="continuous.*DeepSSB"):
        Index(spaces.Tuple([PAIR, spaces.Box(0, 1)]))
    with pytest.raises(ValueError, match="50,000,000"):
        table_shape(Index(spaces.MultiDiscrete([100] * 12)))
