"""What calls cost, and whether a budget has room for one more."""
