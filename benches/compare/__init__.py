"""Compares quickwood with other tree libraries; docs/performance.md gives the method and the commands."""
