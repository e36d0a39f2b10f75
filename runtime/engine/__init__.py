"""The compiled event walker, its solvers and the marginal likelihood."""
