"""`nodal-burden`: lymph nodes, their deposits, N stage and T/MLN, after Wang et al. 2021."""
