"""The way to the service: connections, retries, and reports in the background."""
