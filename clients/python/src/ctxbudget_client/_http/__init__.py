"""The HTTP layer: a transport that runs a Step for each model call. Start from layer.py."""
