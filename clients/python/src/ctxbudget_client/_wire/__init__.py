"""Requests and replies as the JSON that a provider sees."""
