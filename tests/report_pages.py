"""Reports as the tests read them."""

from html.parser import HTMLParser

import numpy as np
import pandas as pd


class Page(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.tags, self.rows, self.words, self._cell = [], [], [], False
        self.feed(html)
        self.text = "".join(self.words)

    def handle_starttag(self, tag, attributes):
        self.tags.append((tag, dict(attributes)))
        self._cell = tag in ("td", "th")
        if tag == "tr":
            self.rows.append([])
        elif self._cell:
            self.rows[-1].append("")

    def handle_endtag(self, tag):
        self._cell = False

    def handle_data(self, data):
        self.words.append(data)
        if self._cell:
            self.rows[-1][-1] += data

    def has_row(self, *cells):
        """Whether one row holds all of these."""
        return any(set(cells) <= set(row) for row in self.rows)


def trial(subjects=40, seed=1):
    """A bolus of 100, with weight on clearance and the group "b" on volume."""
    rng = np.random.default_rng(seed)
    rows = []
    for subject in range(subjects):
        wt, group = round(70 * rng.lognormal(0, 0.25), 1), "aabc"[subject % 4]
        cl = 2 * (wt / 70) ** 0.75 * rng.lognormal(0, 0.2)
        v = 20 * np.exp(0.5 * (group == "b")) * rng.lognormal(0, 0.15)
        own = {"ID": subject + 1, "WT": wt, "GROUP": group, "AGE": rng.integers(20, 80)}
        rows.append({**own, "TIME": 0, "AMT": 100, "DV": np.nan})
        for time in (1, 6, 16):
            dv = 100 / v * np.exp(-cl / v * time) * (1 + 0.1 * rng.normal())
            rows.append({**own, "TIME": time, "AMT": 0, "DV": dv})
    return pd.DataFrame(rows)
