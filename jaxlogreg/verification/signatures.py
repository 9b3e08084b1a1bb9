"""Which argument of a user's function is which, read from their names."""

import inspect
import re
from collections.abc import Callable, Sequence
from enum import StrEnum
from inspect import Parameter
from typing import Any, NamedTuple

from jaxlogreg.errors import InputError, listing


class Role(StrEnum):
    """Each value is the word for it in `arguments=`."""

    THETA = "theta"
    X = "X"
    Y = "y"
    BIAS = "b"
    STRENGTH = "l2"


DOCUMENTED = (Role.THETA, Role.X, Role.Y)
NAMES_OF_ONE_ROW = {"x", "xi", "x_i", "xn", "x_n", "row"}
NAMES = {
    Role.THETA: "theta thetas θ w ws weight weights beta betas coef coefs coefficients params parameters",
    Role.X: "x xs xi xn tx row phi features inputs design",
    Role.Y: "y ys yi yn t label labels target targets",
    Role.BIAS: "b b0 w0 theta0 beta0 bias biases intercept",
    Role.STRENGTH: "l2 λ lambda lambd lambada lamda lam lamb lmbda lmbd lmd reg regularization weight_decay ridge",
}
ASK = (
    "Give their order with arguments=, as in arguments=('X', 'y', 'theta'), or with --arguments X,y,theta. "
    "A bias is 'b', and a ridge's strength is 'l2'."
)
UNCLEAR_NAMES = f"Its arguments' names do not show which is which. {ASK}"
_ROLE_OF_NAME = {name: role for role, names in NAMES.items() for name in names.split()}
_AFFIX = re.compile(r"^(initial|init|batch|train|reg|l2)_|_(train|batch|in|true|onehot|one_hot|reg|strength|i|n)$")
_POSITIONAL = (Parameter.POSITIONAL_ONLY, Parameter.POSITIONAL_OR_KEYWORD)
_VARIADIC = (Parameter.VAR_POSITIONAL, Parameter.VAR_KEYWORD)


class Argument(NamedTuple):
    name: str
    role: Role
    by_keyword: bool = False
    default: Any = Parameter.empty


class Signature(NamedTuple):
    """The arguments that a function is given. Any others keep their defaults."""

    arguments: tuple[Argument, ...]
    is_assumed: bool = False  # the names did not decide, so this order is only a guess

    def find(self, role: Role) -> Argument | None:
        return next((argument for argument in self.arguments if argument.role is role), None)

    def with_default_strength(self) -> "Signature":
        """The signature without its ridge's strength, if that can be left out."""
        strength = self.find(Role.STRENGTH)
        if strength is None or strength.default is Parameter.empty or not strength.by_keyword:
            return self
        return self._replace(arguments=tuple(each for each in self.arguments if each is not strength))

    def __str__(self) -> str:
        return f"({', '.join(argument.name for argument in self.arguments)})"


def role_of(name: str) -> Role | None:
    name = name.lower().strip("_")
    return _ROLE_OF_NAME.get(name) or _ROLE_OF_NAME.get(_AFFIX.sub("", name))


def parse_order(arguments: Any) -> tuple[Role, ...]:
    """The roles that `arguments=` lists."""
    if isinstance(arguments, str):
        arguments = arguments.split(",")
    roles = [role_of(str(name).strip()) for name in arguments] if isinstance(arguments, Sequence) else []
    if not _is_complete(roles):
        raise InputError(f"arguments must name each of 'theta', 'X' and 'y' once, but is {arguments!r}. {ASK}")
    return tuple(role for role in roles if role)


def in_order(function: Callable[..., Any], order: Sequence[Role]) -> Signature:
    """The signature whose first arguments have these roles."""
    parameters = _parameters(function)
    names = [each.name for each in parameters if each.kind in _POSITIONAL]
    keywords = [each.name for each in parameters if each.kind is Parameter.KEYWORD_ONLY]
    is_open = any(each.kind is Parameter.VAR_POSITIONAL for each in parameters)
    first = []
    for place, role in enumerate(order):
        if place < len(names):
            first.append(Argument(names[place], role))
        elif keywords and not is_open:
            first.append(Argument(keywords.pop(0), role, by_keyword=True))
        else:
            first.append(Argument(role.value, role))
    return Signature(_with_strength(first, parameters))


def by_names(function: Callable[..., Any]) -> Signature | None:
    """The signature, if the names show every role."""
    named = [each for each in _parameters(function) if each.kind not in _VARIADIC]
    roles = _roles_of_required(named)
    for parameter in named:
        role = role_of(parameter.name)
        if parameter.name not in roles and role not in roles.values() and _overrides_default(role, parameter.default):
            roles[parameter.name] = role
    return _signature(named, roles)


def candidates(function: Callable[..., Any], what: str) -> list[Signature]:
    """The signature that the names show or, failing that, the one left by elimination and the documented one."""
    if signature := by_names(function):
        return [signature]
    parameters = _parameters(function)
    required = list(_roles_of_required(parameters))
    documented = in_order(function, DOCUMENTED)._replace(is_assumed=True)
    fits = set(required) <= {argument.name for argument in documented.arguments}
    found = [each for each in (_by_elimination(parameters), documented if fits else None) if each]
    if not found:
        raise InputError(f"The names of the {what}'s arguments, {listing(required)}, do not show which is which. {ASK}")
    return found


def _parameters(function: Callable[..., Any]) -> list[Parameter]:
    try:
        return list(inspect.signature(function).parameters.values())
    except (TypeError, ValueError):  # a compiled function may have no signature
        return [Parameter("arguments", Parameter.VAR_POSITIONAL)]


def _roles_of_required(parameters: list[Parameter]) -> dict[str, Role | None]:
    required = (each for each in parameters if each.default is Parameter.empty and each.kind not in _VARIADIC)
    return {each.name: role_of(each.name) for each in required}


def _overrides_default(role: Role | None, default: Any) -> bool:
    """Whether an optional argument is what its name suggests, and not a switch such as `bias=True`."""
    if role is Role.BIAS:
        return type(default) in (int, float) and default == 0
    return role is not None and not isinstance(default, bool | str)


def _is_complete(roles: list[Role | None]) -> bool:
    return None not in roles and len(set(roles)) == len(roles) and set(DOCUMENTED) <= set(roles)


def _by_elimination(parameters: list[Parameter]) -> Signature | None:
    """The signature, if one name is unknown and one role is left for it."""
    roles = _roles_of_required(parameters)
    left = [role for role in DOCUMENTED if role not in roles.values()]
    if len(left) != 1:
        return None
    signature = _signature(parameters, {name: role or left[0] for name, role in roles.items()})
    return signature and Signature(_with_strength(list(signature.arguments), parameters), is_assumed=True)


def _signature(parameters: list[Parameter], roles: dict[str, Role | None]) -> Signature | None:
    if not _is_complete(list(roles.values())):
        return None
    return Signature(tuple(_argument(each, role) for each in parameters if (role := roles.get(each.name))))


def _argument(parameter: Parameter, role: Role) -> Argument:
    is_optional = parameter.default is not Parameter.empty and parameter.kind is not Parameter.POSITIONAL_ONLY
    return Argument(parameter.name, role, is_optional or parameter.kind is Parameter.KEYWORD_ONLY, parameter.default)


def _with_strength(arguments: list[Argument], parameters: list[Parameter]) -> tuple[Argument, ...]:
    """The arguments, and a later one that is named as a ridge's strength."""
    if all(argument.role is not Role.STRENGTH for argument in arguments):
        taken = {argument.name for argument in arguments}
        for parameter in parameters:
            is_strength = role_of(parameter.name) is Role.STRENGTH and parameter.name not in taken
            if is_strength and _overrides_default(Role.STRENGTH, parameter.default):
                return *arguments, _argument(parameter, Role.STRENGTH)
    return tuple(arguments)
