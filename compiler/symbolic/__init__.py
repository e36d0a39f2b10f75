"""A model as sympy equations, written out as a numpy module, as LaTeX or as MathML."""
