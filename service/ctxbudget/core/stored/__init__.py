"""What outlives a call: tickets, and the records of sessions and of tenants' models."""
