"""Sections 4 and 5 of Agarwal et al.: the exact update rules, and the loop that runs them."""
