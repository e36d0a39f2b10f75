"""A mixture's likelihood: the engine takes each subject once in each subpopulation.

It includes the subpopulation's share, so a subject's likelihood is the plain sum of its copies'.
"""

from typing import NamedTuple

import numpy as np

from covaria.runtime.data.table import Floats
from covaria.runtime.engine.state import NO_FAULT, NOT_FINITE, Marginal


class Mixed(NamedTuple):
    ofv: Floats
    """[subject]"""
    scores: Floats
    """[subject, parameter]"""
    chances: Floats
    """[subpopulation, subject] given the subject's data."""


def mixed(m: Marginal, subpopulations: int) -> Mixed:
    """A likelihood of 0 only rules that subpopulation out. Any other fault fails the subject."""
    ofv, fault = m.ofv.reshape(subpopulations, -1), m.fault.reshape(subpopulations, -1)
    lowest = ofv.min(axis=0)
    sound = np.isin(fault, (NO_FAULT, NOT_FINITE)).all(axis=0) & (lowest < np.inf)
    fault[(fault == NOT_FINITE) & (lowest < np.inf)] = NO_FAULT
    with np.errstate(invalid="ignore"):
        likelihoods = np.exp(0.5 * (lowest - ofv))
    total = likelihoods.sum(axis=0)
    chances = likelihoods / total
    own = np.where(chances[..., None] > 0, m.scores.reshape(*ofv.shape, -1), 0.0)
    scores = (chances[..., None] * own).sum(axis=0)
    return Mixed(np.where(sound, lowest - 2 * np.log(total), np.inf), scores, chances)
