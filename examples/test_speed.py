"""pytest examples/test_speed.py --ptiming-save results && ptiming report results/* --markdown"""

import bisect

NUMBERS = list(range(20_000))


def scan(number):
    return NUMBERS.index(number)


def search(number):
    return bisect.bisect_left(NUMBERS, number)


def test_searching_beats_scanning(timing):
    timing.compare(scan, search, args=15_000).assert_faster(by=0.5)  # By over 50%.
