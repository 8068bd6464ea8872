"""The carrelfs benchmark. docs/benchmark.md gives its method."""
