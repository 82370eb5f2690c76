"""Experiments, in four rooms. Each imports only from those before it.

plans      what to run
running    running it
storage    keeping it
analysis   reading it

`compare`, `tuning` and `leaderboard` are the ways in, and lead through all four.
"""
