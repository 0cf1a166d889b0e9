"""The data-shift tables of Rahnama and Boström (2019), from the first author's summary."""

from __future__ import annotations

from typing import NamedTuple


class PublishedRow(NamedTuple):
    """The tests at one n: how many rejected, and the mean and standard deviation of "MMD"."""

    tests: int
    rejected: int
    mean: float
    sd: float


NEWSGROUPS = {
    2: PublishedRow(717, 417, 0.42, 0.34),
    20: PublishedRow(717, 717, 5.56, 1.58),
    100: PublishedRow(717, 717, 24.77, 8.00),
    200: PublishedRow(717, 717, 44.20, 15.84),
    500: PublishedRow(717, 717, 87.35, 36.75),
}

IMAGENET = {
    50: PublishedRow(188, 188, 6.56, 0.13),
    100: PublishedRow(188, 188, 13.16, 0.20),
    200: PublishedRow(188, 188, 26.21, 0.35),
    500: PublishedRow(188, 188, 65.32, 0.67),
}
