"""Finds guards in a mistake's failing calls and its tool's succeeding calls. No model is involved.

`samples` gathers the calls; `shapes`, `patterns` and `sequences` suggest checks; `choosing` picks a few.
"""
