"""Events, views, safe cuts, token estimates and budgets. Pure: no I/O."""
