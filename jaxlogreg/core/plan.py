"""From the shape of a job to the way that it is solved. This file holds every size threshold of the exact solver.

Costs are counted in multiply-adds. docs/method.md describes each choice.
"""

import math
from enum import Enum
from typing import Any, NamedTuple

from jaxlogreg.core.conjugate_gradients import ConjugateGradients
from jaxlogreg.core.iteration import Criterion, Gain
from jaxlogreg.core.lbfgs import Lbfgs
from jaxlogreg.core.matrix import BlockRows
from jaxlogreg.core.newton import Newton
from jaxlogreg.core.refresh import Schedule

SINGLE, DOUBLE = "float32", "float64"
UNLIMITED = 2**31 - 1

# Directions
CHEAP_HESSIANS = 3e7  # the cost of a batch's Hessians, under which they are formed at every step
MOST_COEFFICIENTS = 5000  # of a whole Hessian
MODEST_COEFFICIENTS = 1000  # of a Hessian that is formed by choice
COMPILED_LASSO = (200, 600)  # coefficients: always up to the first, and up to the second if the rows are enough
ROWS_A_COEFFICIENT = 4  # with fewer, a weak lasso separates the classes
MOST_WORKING_SET = 2500  # coefficients
MOST_WORKING_COST = 1.25e10  # of a working set's Hessian
LARGE_WORKING_SET = 400  # coefficients, from which trials find their steps in threads
LEAST_FIXED_SIGNS = 150  # terms in use, from which those far from zero are factorised only once in a step
MOST_STEP_THREADS = 4  # each holds a few copies of a working set's Hessian
LEAST_SCREENED = 512  # columns that a wide lasso is first solved on
SCREENING_MARGIN, SCREENED_SHARE = 1.5, 1 / 4  # times the columns in use, at least; and of all the columns, at most
LEAST_SPANNED = 200  # coefficients, from which a fit with few rows is solved in their span
MOST_CORRELATION_PASSES = 60  # the cost of the preconditioner's correlations, in passes
ROWS_A_TERM, FEW_TERMS = 4, 128  # correlations need so many rows a term, unless the terms are so few
PAIRS, FEW_PAIRS = 10, 5  # that L-BFGS keeps
LEAST_LOGITS = 8  # a pass for fewer logits a row costs as much, since it waits for memory

# Limits on passes
NEWTON_PASSES = 100  # ordinary fits take under 15, and an outlier of 1e13 takes 65
PROOF_PASSES, FIRTH_PASSES = 21, 61  # with no penalty, a trial that needs more is examined for separation
CORE_LBFGS_PASSES = 10_000
LBFGS_PASSES = 100  # or as many as cost a few Hessians, after which Newton's method takes over
WIDE_LBFGS_PASSES = 1000  # for many coefficients and dense rows, where float32 makes L-BFGS the cheaper by far
SAMPLE_PASSES = 12
PROGRAM_COST = 2e4  # of the linear program that decides separation, for each coefficient cubed
WORKING_SET_STEPS = 50  # that a lasso's continuation may take

# Samples of the rows
SAMPLE_ROWS_A_TERM, SAMPLE_ROWS_A_COEFFICIENT = 100, 20
STRIDES = (4, 16)  # the least that repays a start from a sample, and the most that is used
SPREAD_ROWS, MEDIAN_ROWS = 256, 500  # from which a column's spread and its typical size are estimated
RANK_ROWS, QR_BLOCK_ROWS = 2000, 4096  # that are first tried for independence, and that QR takes at once
SAMPLE_BLOCKS = 4  # at least
CENTRE_ROWS, WIDE_CENTRE_ROWS = 101, 21  # whose medians centre the columns. Sorting more of a wide table would be felt.
SPARSE_CENTRE_ROWS = 501  # enough to tell a column that has no zeros
WIDE, VERY_WIDE = 1000, 2**15  # columns

# Batches and blocks
CPU_LOGITS = 64  # a row: so many make a CPU's products efficient
CPU_SEGMENT = 5  # strengths: a shorter segment of a path would gain too little from its warm starts
GPU_PASS = 2e10  # a pass that costs less leaves a GPU waiting for its launches
LARGE_TABLE = 2**21  # values: a smaller table is copied, with room to spare, so that similar sizes share programs
LEAST_CAPACITY, CAPACITY_STEP = 2**15, 512  # rows of such a copy
LEAST_WIDTH, WIDTHS_AN_OCTAVE = 4, 4  # of a copy for a lone, cheap fit
CPU_COPY_BYTES = 96 * 2**20  # the largest table that a CPU copies
RESIDENT_WORKSPACES = 4  # half of a GPU's memory, for the rows that stay there
STREAMED_PARTS = 8  # of a larger table stay there, and the others are sent in every pass
SPARSE_GRAM_SHARE = 0.1  # with more of its entries filled, a dense product forms a Gram matrix faster
HOST_BLOCK_LOGITS, HOST_BLOCK_VALUES = 2**22, 2**19
HOST_BLOCK_ROWS = (256, 4096)  # the fewest that make a product efficient, and the most that are worth holding
VERY_WIDE_BLOCK_ROWS, SPARSE_BLOCK_ROWS = 16, 2**14
EXTRACTED_VALUES = 2**22  # of a few columns, which are copied out of their table
JACKKNIFE_VALUES = 2**23  # of the derivatives of a few rows' logits
SHARED_VALUES = 2**17  # each thread adds about as much to a pass on the host, in Python and in waking up
SMALL_STATE = 2**12  # coefficients of a batch: the host's steps for so few are not worth optimising
TINY_PRODUCT = 2**13  # BLAS starts no thread for so few
SPARE_COST = 2.5e7  # of a CPU's pass over rows that a trial does not use: more is dearer than a call of its own
BATCH_WEIGHTS = 2**24  # of trials that have a weight and a label of their own for each row
CHUNK_COST, CHUNK_STRENGTHS = 2e11, 10  # a chunk can be resumed. It has at least this cost a pass, and these strengths.
CACHED_VALUES = 2**15  # of a block for one trial, which is read twice and must stay in a core's cache
CPU_BLOCK_VALUES, CPU_BLOCK_ROWS = 2**20, (16, 512, 4096)  # the fewest rows, the most for one trial, and the most
GPU_BLOCK_VALUES = 2**27
BYTES_A_BLOCK_VALUE = 64  # with the temporaries of a pass
BYTES_A_COEFFICIENT = 256  # a trial's state, and its curvature pairs
BYTES_A_HESSIAN_VALUE = 32


class Family(Enum):
    UNPENALISED = "unpenalised"
    FIRTH = "firth"
    RIDGE = "ridge"
    LASSO = "lasso"  # with or without a ridge


class OnHost(Enum):
    """Directions whose matrices change their size, and so cannot be compiled."""

    WORKING_SET = "working set"
    WHITENED = "whitened"


NAMES = {Newton: "newton", Lbfgs: "lbfgs", ConjugateGradients: "newton-cg"}


class Shape(NamedTuple):
    family: Family
    rows: int
    terms: int
    outputs: int
    strengths: int = 1
    weightings: int = 1
    entries: int | None = None  # of a sparse matrix
    starts_at_shares: bool = True  # those of the classes: not with an offset, or with no intercept
    dtypes: tuple[str, ...] = (DOUBLE,)  # the precisions that the columns and the tolerance call for, in order

    @property
    def coefficients(self) -> int:
        return self.outputs * self.terms

    @property
    def values(self) -> int:
        return self.rows * self.terms if self.entries is None else self.entries + self.rows

    @property
    def hessian_cost(self) -> float:
        return self.rows * self.coefficients**2 + self.coefficients**3 / 3

    @property
    def needs_a_working_set(self) -> bool:
        always, most = COMPILED_LASSO
        compiled = max(always, min(most, self.rows / ROWS_A_COEFFICIENT))
        return self.family is Family.LASSO and self.coefficients > compiled

    @property
    def is_cheap(self) -> bool:
        return self.weightings * self.hessian_cost < CHEAP_HESSIANS


class Device(NamedTuple):
    is_cpu: bool
    workspace: int  # the bytes that a batch of trials may take


class Allowance(NamedTuple):
    """For a caller that wants an optimum only roughly, and only if it comes cheaply."""

    gain: Gain
    cost: float  # for each trial


class Method(NamedTuple):
    direction: Any  # of a type in `NAMES`, or an `OnHost`
    criterion: Criterion
    dtypes: tuple[str, ...] = (DOUBLE,)
    curvature_dtype: str = DOUBLE
    most_passes: int = UNLIMITED

    @property
    def name(self) -> str:
        return self.direction.value if isinstance(self.direction, OnHost) else NAMES[type(self.direction)]

    @property
    def forms_hessians(self) -> bool:
        return isinstance(self.direction, Newton)


class Plan(NamedTuple):
    """Every trial goes through the `methods`. One that has not converged then tries the `fallbacks`, alone."""

    methods: tuple[Method, ...]
    fallbacks: tuple[Method, ...]
    segments: int  # a path is cut into so many, and a batch has one strength from each
    block_rows: BlockRows
    stride: int  # a sample is one block in so many
    spare_columns: int  # of zeros, with which neighbouring widths share a compilation
    beyond_working_set: Method  # for a lasso that keeps too many terms
    examines_separation: bool = True


_WORKING_SET = Method(OnHost.WORKING_SET, Criterion.RESIDUAL)
WHITENED = Method(OnHost.WHITENED, Criterion.STEP)


def choose(shape: Shape, device: Device) -> Plan:
    """For the trials of one chunk."""
    shape = shape if shape.is_cheap else shape._replace(rows=rounded_up(shape.rows))  # similar sizes share programs
    segments, width = _segments(shape, device), shape.terms - 1
    is_lone = shape.is_cheap and shape.weightings == 1 and shape.family is not Family.FIRTH
    spare = rounded_up(width, LEAST_WIDTH, WIDTHS_AN_OCTAVE) - width if is_lone else 0
    rows = block_rows(shape._replace(strengths=segments, terms=shape.terms + spare), device)
    return Plan(
        _methods(shape, segments),
        _fallbacks(shape),
        segments,
        rows,
        _stride(shape, rows),
        spare,
        _beyond_working_set(shape),
    )


def within(chosen: Plan, shape: Shape, cost: float) -> Plan:
    """The plan, cut down to what one trial can do at this cost. A trial that needs more is left unconverged."""
    of_a_pass = 2 * shape.values * max(LEAST_LOGITS, shape.outputs)

    def bounded(method: Method) -> Method:
        of_a_step = of_a_pass + (0 if isinstance(method.direction, Lbfgs) else shape.hessian_cost)
        return method._replace(most_passes=min(method.most_passes, max(1, int(cost // of_a_step))))

    methods, fallbacks = chosen.methods, chosen.fallbacks
    of_a_working_set = of_a_pass + shape.rows * min(shape.coefficients, most_working_set(shape.rows)) ** 2
    if shape.needs_a_working_set and WORKING_SET_STEPS * of_a_working_set > cost:
        methods, fallbacks = (chosen.beyond_working_set,), ()
    if PROOF_PASSES * (of_a_pass + shape.hessian_cost) > cost and not shape.needs_a_working_set:
        fallbacks = ()
    return chosen._replace(
        methods=tuple(method if isinstance(method.direction, OnHost) else bounded(method) for method in methods),
        fallbacks=fallbacks,
        examines_separation=bool(fallbacks or shape.is_cheap) and PROGRAM_COST * shape.coefficients**3 <= cost,
    )


def chunk(shape: Shape, device: Device) -> tuple[int, int]:
    """The numbers of strengths and of weightings in a chunk of trials."""
    fitting = max(1, device.workspace // _bytes_a_trial(shape))
    weightings = _evenly(shape.weightings, fitting)
    if shape.needs_a_working_set:  # one pass confirms all its strengths
        return _evenly(shape.strengths, max(1, fitting // weightings)), weightings
    worthwhile = int(CHUNK_COST / (shape.values * weightings * shape.outputs))
    return _evenly(shape.strengths, max(CHUNK_STRENGTHS, worthwhile) if device.is_cpu else shape.strengths), weightings


def trials_together(shape: Shape, own_rows: int, device: Device) -> int:
    """How many weightings, each of which uses so many of the rows, should share their passes."""
    spare_rows = min(shape.rows, shape.weightings * own_rows) - own_rows
    if spare_rows * shape.coefficients > (SPARE_COST if device.is_cpu else GPU_PASS):
        return 1
    return _evenly(shape.weightings, max(1, BATCH_WEIGHTS // shape.rows))


def _evenly(count: int, most: int) -> int:
    """The size of each of as few equal parts as have at most `most`."""
    return math.ceil(count / math.ceil(count / most))


def in_double_precision(family: Family) -> Method:
    """Newton's method for a trial with no penalty, from the rows as they are."""
    if family is Family.FIRTH:  # its objective has more curvature than the Hessian, which BFGS learns
        return Method(Newton(Schedule(least=1, most=8)), Criterion.STEP, most_passes=FIRTH_PASSES)
    return Method(Newton(), Criterion.STEP, most_passes=PROOF_PASSES)


def for_the_core(shape: Shape, has_one_strength: bool) -> Method:
    """`core.solve` has one method, in the precision of its input. Only Newton's can show that an optimum exists."""
    most = MODEST_COEFFICIENTS if has_one_strength and shape.family is Family.RIDGE else MOST_COEFFICIENTS
    if shape.family is Family.UNPENALISED or shape.coefficients <= most:
        return Method(_newton(shape), Criterion.STEP, shape.dtypes, shape.dtypes[0], NEWTON_PASSES)
    return Method(_lbfgs(shape, segments=1), Criterion.RESIDUAL, shape.dtypes, shape.dtypes[0], CORE_LBFGS_PASSES)


def solves_in_span(shape: Shape) -> bool:
    """Whether a ridge fit repays a QR factorisation of its rows."""
    return shape.family is Family.RIDGE and 2 * shape.rows < shape.terms and shape.coefficients > LEAST_SPANNED


def screened_columns(in_use: int, columns: int) -> int:
    """A power of two, so that it seldom compiles anything, or else all the columns."""
    count = max(LEAST_SCREENED, 2 * power_of_two_under(int(SCREENING_MARGIN * in_use)))
    return count if count <= SCREENED_SHARE * columns else columns


def most_working_set(rows: int) -> int:
    return min(MOST_WORKING_SET, math.isqrt(int(MOST_WORKING_COST) // rows))


def _methods(shape: Shape, segments: int) -> tuple[Method, ...]:
    dtypes, curvature_dtype = shape.dtypes, shape.dtypes[0]
    if shape.family is Family.FIRTH:
        return (in_double_precision(shape.family),)
    if shape.needs_a_working_set:
        return (_WORKING_SET,)
    is_penalised = shape.family is not Family.UNPENALISED
    if shape.is_cheap:
        criterion, most = (Criterion.RESIDUAL, NEWTON_PASSES) if is_penalised else (Criterion.STEP, PROOF_PASSES)
        return (Method(_newton(shape), criterion, most_passes=most),)
    if shape.family is Family.LASSO:
        pooled = Newton(Schedule(least=2, most=8), is_pooled=True)
        return (Method(pooled, Criterion.RESIDUAL, dtypes, curvature_dtype, NEWTON_PASSES),)

    has_newton = not is_penalised or shape.coefficients <= MODEST_COEFFICIENTS
    most = max(LBFGS_PASSES, shape.coefficients // 2)
    if not has_newton:
        most = WIDE_LBFGS_PASSES if shape.entries is None else LBFGS_PASSES
    lbfgs = Method(_lbfgs(shape, segments), Criterion.RESIDUAL, dtypes, curvature_dtype, most)
    proof = Method(Newton(), Criterion.STEP, dtypes[-1:], curvature_dtype, PROOF_PASSES // 3)
    return (lbfgs,) if is_penalised else (lbfgs, proof)


def _fallbacks(shape: Shape) -> tuple[Method, ...]:
    if shape.family is Family.FIRTH or (shape.family is Family.UNPENALISED and shape.is_cheap):
        return ()
    if shape.family is Family.UNPENALISED:
        return (in_double_precision(shape.family),)
    alone, fallbacks = shape._replace(weightings=1, dtypes=(DOUBLE,)), []
    if shape.needs_a_working_set:  # a screened trial may lack a column, and may then outgrow its working set
        fallbacks.append(_WORKING_SET)
        if shape.coefficients > most_working_set(shape.rows):
            fallbacks.append(_beyond_working_set(alone))
    elif shape.dtypes == (SINGLE,):  # large coefficients can cost float32 more digits than was foreseen
        fallbacks.extend(_methods(alone, segments=1))
    if shape.family is Family.RIDGE and shape.coefficients > MODEST_COEFFICIENTS:
        fallbacks.append(Method(ConjugateGradients(_lbfgs(alone, segments=1).has_correlations), Criterion.STEP))
    elif not shape.needs_a_working_set:
        fallbacks.append(Method(Newton(), Criterion.STEP, most_passes=NEWTON_PASSES))
    if shape.coefficients <= MOST_COEFFICIENTS:
        fallbacks.append(WHITENED)
    return tuple(fallbacks)


def _beyond_working_set(shape: Shape) -> Method:
    return Method(_lbfgs(shape, segments=1), Criterion.RESIDUAL)


def _newton(shape: Shape) -> Newton:
    return Newton(starts_at_discriminant=shape.outputs == 1 and shape.starts_at_shares)


def _lbfgs(shape: Shape, segments: int) -> Lbfgs:
    of_a_pass = 2 * shape.values * max(LEAST_LOGITS, segments * shape.weightings * shape.outputs)
    of_correlations = _sample_rows(shape) * shape.terms**2 + 2 * segments * shape.terms**3
    # With few rows, what is done for each coefficient costs as much as a pass, and must be kept small.
    has_few_rows = shape.rows < ROWS_A_TERM * shape.terms and shape.terms > FEW_TERMS
    is_affordable = shape.terms <= MOST_COEFFICIENTS and of_correlations <= MOST_CORRELATION_PASSES * of_a_pass
    has_correlations = is_affordable and not has_few_rows
    pairs = FEW_PAIRS if has_few_rows and shape.outputs > 1 and shape.entries is None else PAIRS
    # A new preconditioner must repay itself before the next.
    least = 3 + (int(2 * of_correlations / of_a_pass) if has_correlations else 0)
    return Lbfgs(pairs, has_correlations, Schedule(least, most=5 * least, growth=4))


def _bytes_a_trial(shape: Shape) -> int:
    size = shape.coefficients
    if shape.needs_a_working_set or shape.family is Family.RIDGE:
        return BYTES_A_COEFFICIENT * size
    return BYTES_A_COEFFICIENT * size + BYTES_A_HESSIAN_VALUE * size**2


def _segments(shape: Shape, device: Device) -> int:
    logits = shape.weightings * shape.outputs
    if shape.needs_a_working_set:
        return 1
    if device.is_cpu or shape.entries is not None:
        wanted = min(CPU_LOGITS // logits, shape.strengths // CPU_SEGMENT) if shape.values > LARGE_TABLE else 1
    else:
        wanted = int(GPU_PASS / (shape.values * logits))
    fitting = device.workspace // (shape.weightings * _bytes_a_trial(shape))
    return _evenly(shape.strengths, max(1, min(wanted, fitting)))


def block_rows(shape: Shape, device: Device) -> BlockRows:
    """For passes that serve every strength and weighting of the shape at once."""
    trials = shape.strengths * shape.weightings
    logits = trials * shape.outputs
    pairs = trials * max(1, shape.outputs * (shape.outputs - 1) // 2)
    of_products, of_grams = max(shape.terms, logits), pairs + shape.terms * min(pairs, shape.terms)
    if not device.is_cpu:
        values = min(GPU_BLOCK_VALUES, device.workspace // BYTES_A_BLOCK_VALUE)
        return BlockRows(power_of_two_under(values // of_products), power_of_two_under(values // of_grams))
    fewest, most_for_one, most = CPU_BLOCK_ROWS

    def fitting(values_a_row: int) -> int:
        if shape.is_cheap:  # the same for any number of rows, so that a new one compiles nothing
            return max(fewest, min(most_for_one, power_of_two_under(CPU_BLOCK_VALUES // values_a_row)))
        size = max(fewest, min(most, CPU_BLOCK_VALUES // values_a_row))
        return rounded_up(math.ceil(shape.rows / math.ceil(shape.rows / size)), fewest)

    if logits > 1 or shape.terms >= most_for_one:
        return BlockRows(fitting(of_products), fitting(of_grams))
    return BlockRows(min(most_for_one, power_of_two_under(CACHED_VALUES // shape.terms)), fitting(of_grams))


def dense_block_rows(columns: int) -> int:
    """A power of two that keeps a block on the host in the cache, or at least makes its products efficient."""
    fewest, most = HOST_BLOCK_ROWS
    fitting = power_of_two_under(HOST_BLOCK_VALUES // max(columns, 1))
    return min(most, max(fewest if columns < VERY_WIDE else VERY_WIDE_BLOCK_ROWS, fitting))


def jackknife_rows(values_a_row: int) -> int:
    return max(1, min(max(HOST_BLOCK_ROWS), JACKKNIFE_VALUES // values_a_row))


def centre_rows(columns: int, is_sparse: bool) -> int:
    if is_sparse:
        return SPARSE_CENTRE_ROWS
    return CENTRE_ROWS if columns < WIDE else WIDE_CENTRE_ROWS


def host_block_rows(rows: int, of_the_table: int, logits_a_row: int) -> int:
    """A power of two, since what is computed for each row is compiled."""
    fewest, most_for_one, _ = CPU_BLOCK_ROWS
    enough = max(most_for_one, 2 * power_of_two_under(rows - 1))
    return max(fewest, min(of_the_table, enough, power_of_two_under(HOST_BLOCK_LOGITS // logits_a_row)))


class Residence(NamedTuple):
    """What a device keeps of the rows that are copied to it."""

    size: int  # in bytes
    parts: int  # of a table that is too large to stay whole


def residence(device: Device) -> Residence:
    return Residence(CPU_COPY_BYTES if device.is_cpu else RESIDENT_WORKSPACES * device.workspace, STREAMED_PARTS)


def capacity(rows: int, columns: int, weightings: int, is_cpu: bool) -> int:
    """The rows that a table's arrays on the device have room for. A CPU never touches the memory of the spare ones."""
    if is_cpu and LARGE_TABLE < rows * columns <= CPU_COPY_BYTES // 8:
        return rounded_up(rows)
    if rows * (columns := max(columns, weightings)) > LARGE_TABLE:
        return rows
    least = min(LEAST_CAPACITY, power_of_two_under(LARGE_TABLE // max(columns, 1))) if is_cpu else 0
    return max(least, rounded_up(rows, CAPACITY_STEP))


def _sample_rows(shape: Shape) -> int:
    wanted = max(SAMPLE_ROWS_A_TERM * shape.terms, SAMPLE_ROWS_A_COEFFICIENT * shape.coefficients)
    return min(shape.rows, wanted)


def _stride(shape: Shape, rows: BlockRows) -> int:
    least, most = STRIDES
    stride = min(most, shape.rows // max(_sample_rows(shape), SAMPLE_BLOCKS * rows.of_products))
    return stride if stride >= least and shape.entries is None and not shape.is_cheap else 1


def power_of_two_under(count: int) -> int:
    """The largest power of two that is at most `count`, or 1."""
    return 1 << max(count.bit_length() - 1, 0)


def rounded_up(count: int, least_step: int = 1, sizes_an_octave: int = 8) -> int:
    """One of a few sizes in each doubling, so that similar counts share a compilation."""
    return count + -count % max(least_step, power_of_two_under(count) // sizes_an_octave)
