# Policies, and each tenant's models and limits: see docs/configure.md.
# The digests of API keys come from the Secret ctxbudget-keys, which is laid over this file.
version: 1
