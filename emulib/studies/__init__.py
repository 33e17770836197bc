"""Experiments on an emulator, with labelled results and their plots."""
