"""From a count and the lines to an action, and the plan of a cut."""
