"""Keeping it: results folders, and the checks that let a stored run be used again."""
