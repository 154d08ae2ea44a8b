"""Arrays in; a solution and its evidence of convergence out. Private."""
