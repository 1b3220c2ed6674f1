"""Compares quickwood with other tree libraries. docs/benchmarks/method.md gives the method and commands."""
