import jax
import pytest


@pytest.fixture(autouse=True)
def strict_jax():
    """The core must not lean on a silent promotion, or float32 would turn into float64 on the way."""
    with jax.enable_x64(True), jax.numpy_rank_promotion("raise"), jax.numpy_dtype_promotion("strict"):
        yield
