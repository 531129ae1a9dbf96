"""Times aqfnet-d2 beside its peers. Run `python -m benchmarks --help`."""
