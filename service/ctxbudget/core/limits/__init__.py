"""What a provider's answers show of its limits, and whom those limits bind."""
