"""What `compile` prints, as a module."""

from types import SimpleNamespace

from covaria.compiler.symbolic.module import module_text


def imported(text):
    names = {}
    exec(text, names)
    return SimpleNamespace(**names)


def module_of(model):
    return imported(module_text(model))
