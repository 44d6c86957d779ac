"""The ledger and the budgets. `core/spend/budgets.py` has the theory of operation."""
