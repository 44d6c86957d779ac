"""One model call, made to fit. Start from step.py."""
