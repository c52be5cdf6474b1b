"""Holds functions that each handle some types of node, as the two last stages of compiling do."""

import inspect
from collections.abc import Callable
from typing import Any, TypeVar

import onnx
from onnx import helper

from lite.errors import quoted
from lite.ir.faults import Unsupported
from lite.ir.protos import Node

_Rule = TypeVar("_Rule", bound=Callable[..., Any])


def _plain(attribute: Any) -> Any:
    if isinstance(attribute, onnx.AttributeProto):
        attribute = helper.get_attribute_value(attribute)
    if isinstance(attribute, list):
        return list(map(_plain, attribute))
    return attribute.decode(errors="replace") if isinstance(attribute, bytes) else attribute


def require(condition: object, what: str) -> None:
    """Refuses the node unless the condition holds. `what` says what the node has instead."""
    if not condition:
        raise Unsupported(what)


class Rules(dict[str, Callable[..., Any]]):
    """Maps types of node to their rules.

    A rule's parameters are its context, the node's operands, and then the attributes that it knows,
    by their names. So a node with any other attribute is refused, and never half understood.
    """

    def __call__(self, ops: str) -> Callable[[_Rule], _Rule]:
        def add(rule: _Rule) -> _Rule:
            self.update(dict.fromkeys(ops.split(), rule))
            return rule

        return add

    def apply(self, node: Node, *arguments: Any) -> Any:
        written = node.as_onnx
        require(written.op in self, "")
        rule = self[written.op]
        signature = inspect.signature(rule)
        for name in written.attributes:
            require(name in signature.parameters, f"with the attribute {quoted(name)}")
        attributes = {name: _plain(value) for name, value in written.attributes.items()}
        try:
            signature.bind(*arguments, **attributes)
        except TypeError:
            raise Unsupported("with these operands") from None
        return rule(*arguments, **attributes)
