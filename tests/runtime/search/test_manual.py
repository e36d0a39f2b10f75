import re
from pathlib import Path

import pytest
from made_up_search import scope_of

from covaria.compiler.search.settings import SearchSettings
from covaria.compiler.settings.table import reference

DOCS = Path(__file__).parents[3] / "docs"
PAGES = {
    name: (DOCS / f"{name}.md").read_text(encoding="utf-8") for name in ("search", "migrating")
}
EXAMPLES = [x for page in PAGES.values() for x in re.findall(r"(?s)\nscm\(\{(.*?)\n\}\)", page)]


def test_the_manual_lists_every_setting():
    assert reference(SearchSettings) in PAGES["search"]


@pytest.mark.parametrize("example", EXAMPLES)
def test_the_manual_s_examples_are_searches(example):
    assert scope_of(example).candidates
