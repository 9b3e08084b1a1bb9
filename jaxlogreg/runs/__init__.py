"""Experiments as files: a config goes in, a run folder comes out."""
