"""The command line. Unlike the library, it owns its process, and so may change JAX's settings."""

from jaxlogreg.cli.entry import main

__all__ = ["main"]
