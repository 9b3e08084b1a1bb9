"""The Newton iteration with a backtracking line search, as pure functions of one fit's state.

It is a proximal Newton method (Lee, Sun and Saunders, 2014). `step` is its one round, and costs one pass over the
data. A compiled loop drives it for data on the device, and the host does for streamed or sparse data. What differs
between them is the `Oracle`.
"""

from typing import Annotated, Any, NamedTuple, Protocol

import jax.numpy as jnp

from jaxlogreg.core.penalties import Penalty

# These are JAX arrays inside a step. Between steps, the host keeps them as NumPy arrays with the trials first.
ByTerm = Annotated[Any, "(outputs, terms): θ, or anything that has a value for each of its entries"]
Scalar = Annotated[Any, "one number"]
Flag = Annotated[Any, "one truth value"]

SUFFICIENT_DECREASE = 1e-4  # Armijo's: the part of the promised gain that a step must deliver
SHRINKAGE = (0.1, 0.5)  # the least and the most that remains of a rejected step
MODEST_MOVE = 8  # of a logit: what each term may add to its own size, once a step has been rejected
SHORTEST_STEP = 1e-30  # below this part of a modest step, the line search has failed
VALUE_ROUNDING = 512  # in units of the precision: the relative error of a loss summed over many rows
LOSS_ROUNDING = 16  # likewise, the absolute error of one row's loss
MOST_CANCELLATION = 1 / 16  # of the precision's square root: the most error that cancelling terms may excuse
MOST_EXPLAINED = 0.75  # of the labels' variance: so a first step is at most four times Newton's
MOST_SHIFT = 5  # a discriminant that moves the intercept by more shows that a rare class is far from Gaussian


class Terms(NamedTuple):
    """What the iteration knows of each term of θ. One row serves every output.

    Residuals are measured on the columns (x − origin) / unit, which need not be those that the fit works with.
    """

    penalty: Penalty
    reach: ByTerm  # the largest size of the term's column
    origin: ByTerm  # 0 for the intercept
    unit: ByTerm  # 1 for the intercept


class Stop(NamedTuple):
    """When a fit has converged.

    It has when every residual is under `enough`. It also has when they are under `needed`, and its next step is
    trusted and negligible: smaller than `small_step`, or smaller than `noisy_step` and no longer shrinking.
    If `needed` is None, the step alone decides.
    """

    enough: Any
    needed: Any
    small_step: Any
    noisy_step: Any


class Evaluation(NamedTuple):
    """The loss at a point, without the penalty, and its gradient."""

    loss: Scalar
    gradient: ByTerm


class Direction(NamedTuple):
    """The minimum of the quadratic model, seen from the current point."""

    step: ByTerm
    signs: ByTerm  # a term stops at zero rather than take the opposite of its sign here; 0 leaves it free
    size: Scalar  # relative to the point, in the measure of `Stop.small_step`
    is_trusted: Flag  # whether a small size is evidence of an optimum


class State(NamedTuple):
    """One fit. `theta` is the best point so far, and `candidate` is the next to try."""

    theta: ByTerm
    objective: Scalar
    loss: Scalar  # the objective without the penalty
    gradient: ByTerm  # of the loss and the ridge
    candidate: ByTerm
    direction: Direction
    length: Scalar  # the part of the direction's step that leads to the candidate
    residual: Scalar  # the largest of `residuals`
    passes: Scalar
    has_moved: Flag  # in the last round, and so needs a new direction
    converged: Flag
    running: Flag


class Oracle(Protocol):
    """The two questions that need the data, and the means of running a pure function for every fit at hand."""

    def evaluate(self, state: State) -> Evaluation:
        """The loss and its gradient at the candidate."""

    def direction(self, state: State) -> Direction:
        """A new direction from `theta`. It is ignored unless the fit has moved."""

    def apply(self, update: Any, state: State, answer: Any) -> State:
        """`update(state, answer, terms, stop)`."""


def init(start: Any) -> State:
    """The state before the first round, which evaluates `start`. Leading axes of `start` are separate fits."""
    arrays = start.__array_namespace__()

    def filled(value: Any, dtype: Any = start.dtype) -> Any:
        return arrays.full(start.shape[:-2], value, dtype=dtype)

    nothing = arrays.zeros_like(start)
    return State(
        theta=start,
        objective=filled(arrays.inf),
        loss=filled(arrays.inf),
        gradient=nothing,
        candidate=start,
        direction=Direction(nothing, nothing, size=filled(arrays.inf), is_trusted=filled(False, bool)),
        length=filled(1),
        residual=filled(arrays.inf),
        passes=filled(0, "int32"),
        has_moved=filled(False, bool),
        converged=filled(False, bool),
        running=filled(True, bool),
    )


def step(state: State, oracle: Oracle) -> State:
    """One round: try the candidate, and choose the next."""
    state = oracle.apply(review, state, oracle.evaluate(state))
    return oracle.apply(aim, state, oracle.direction(state))


def review(state: State, evaluation: Evaluation, terms: Terms, stop: Stop) -> State:
    """Move to the candidate if it lowers the objective enough. If not, shorten the step."""
    objective = evaluation.loss + terms.penalty.value(state.candidate)
    promised = _promised_change(state, terms.penalty)
    ceiling = state.objective + SUFFICIENT_DECREASE * promised + _rounding(state, terms.reach)
    accepted = jnp.isfinite(objective) & (objective <= ceiling)

    theta = jnp.where(accepted, state.candidate, state.theta)
    gradient = jnp.where(accepted, terms.penalty.add_ridge(evaluation.gradient, state.candidate), state.gradient)
    shorter, modest = state.length * _shrinkage(objective - state.objective, promised), _modest_length(state, terms)
    length = jnp.where(accepted, state.length, jnp.minimum(shorter, modest))
    remaining = residuals(gradient, theta, terms)
    converged = accepted & jnp.all(remaining <= stop.enough)
    can_retreat = jnp.isfinite(state.objective) & (length > SHORTEST_STEP * modest)
    return state._replace(
        theta=theta,
        objective=jnp.where(accepted, objective, state.objective),
        loss=jnp.where(accepted, evaluation.loss, state.loss),
        gradient=gradient,
        length=length,
        residual=jnp.where(accepted, remaining.max(), state.residual),
        passes=state.passes + 1,
        has_moved=accepted & ~converged,
        converged=converged,
        running=~converged & (accepted | can_retreat),
    )


def aim(state: State, new: Direction, terms: Terms, stop: Stop) -> State:
    """Take up the new direction after a move, stop if it is negligible, and place the next candidate."""
    has_stalled = (new.size < stop.noisy_step) & (new.size > state.direction.size / 2)
    is_negligible = new.is_trusted & ((new.size < stop.small_step) | has_stalled)
    converged = state.converged | (state.has_moved & is_negligible & is_level(state, terms, stop))

    direction = Direction._make(jnp.where(state.has_moved, *pair) for pair in zip(new, state.direction, strict=True))
    length = jnp.where(state.has_moved, 1, state.length)
    candidate = state.theta + length * direction.step
    return state._replace(
        candidate=jnp.where(candidate * direction.signs < 0, 0, candidate),
        direction=direction,
        length=length,
        converged=converged,
        running=state.running & ~converged,
    )


def lengthened(step: ByTerm, theta: ByTerm, gradient: ByTerm) -> ByTerm:
    """A better first step for two classes, from the intercept that gives each its share. NumPy arrays stay NumPy.

    Curvature is greatest there, so Newton's step falls short. This one leads to Fisher's linear discriminant, which
    is the optimum if each class is Gaussian. docs/method.md derives it.
    """
    arrays = theta.__array_namespace__()
    explained = arrays.minimum(-(gradient * step).sum(), MOST_EXPLAINED)
    shift = explained * arrays.sinh(theta[0, 0]) / (1 - explained)
    is_intercept = arrays.arange(theta.shape[1])[None, :] == 0
    longer = step / (1 - explained) + arrays.where(is_intercept, shift, 0)
    return arrays.where(arrays.abs(shift) < MOST_SHIFT, longer, step)


def is_level(state: State, terms: Terms, stop: Stop) -> Flag:
    """Whether the residuals are small enough for a negligible step to end the fit."""
    return stop.needed is None or jnp.all(residuals(state.gradient, state.theta, terms) <= stop.needed)


def residuals(gradient: ByTerm, theta: ByTerm, terms: Terms) -> ByTerm:
    """The size of each component of the least subgradient. All are zero at the optimum."""
    recentred = gradient - terms.origin * gradient[:, :1]
    return jnp.abs(terms.penalty.least_subgradient(recentred, theta)) / terms.unit


def _promised_change(state: State, penalty: Penalty) -> Scalar:
    """The change in the objective that its slopes promise at the candidate. It is never positive."""
    change = state.gradient * (state.candidate - state.theta)
    if penalty.l1 is not None:
        change += penalty.l1 * (jnp.abs(state.candidate) - jnp.abs(state.theta))
    return jnp.minimum(change.sum(), 0)


def _rounding(state: State, reach: ByTerm) -> Scalar:
    """A rise in the objective that could be rounding alone. The last steps gain less than that."""
    precision = float(jnp.finfo(state.theta.dtype).eps)
    cancellation = jnp.minimum(precision * jnp.sum(jnp.abs(state.theta) * reach), MOST_CANCELLATION * precision**0.5)
    return precision * (VALUE_ROUNDING * jnp.abs(state.objective) + LOSS_ROUNDING) + cancellation


def _modest_length(state: State, terms: Terms) -> Scalar:
    """The part of the step that takes no term much beyond zero, or beyond twice its size.

    Where a few rows decide a term and their probabilities are near 0 or 1, it has almost no curvature. Newton's step
    may then be 1e200 times too long, which no number of halvings would mend.
    """
    allowed = jnp.abs(state.theta) + MODEST_MOVE / terms.reach
    return jnp.minimum(jnp.min(allowed / jnp.abs(state.direction.step)), 1)


def _shrinkage(rise: Scalar, promised: Scalar) -> Scalar:
    """The minimum of the parabola through a rejected step, as a part of that step."""
    least, most = SHRINKAGE
    return jnp.fmin(jnp.fmax(promised / (2 * (promised - rise)), least), most)
