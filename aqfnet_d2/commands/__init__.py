"""One function for each `aqfnet` command. Each returns its result as data, and prints nothing."""
