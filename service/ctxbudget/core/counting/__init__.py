"""From a price and the provider's reports to a count."""
