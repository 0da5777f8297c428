"""Check whether new rows differ from training by more than chance, and by enough to matter.

Training is a sample too, so every test compares two samples. docs/monitoring.md gives the rules.
"""
