"""Ops that are defined by other ops: a model's own functions, and some of the standard's."""

from collections.abc import Iterable, Sequence

import onnx

from vx._formats.common.values import Expr, dtype_of, shape_of

MAX_DEPTH = 32
EXPANDED = frozenset(
    {
        "AffineGrid",
        "Attention",
        "CenterCropPad",
        "DynamicQuantizeLinear",
        "GeGLU",
        "MeanVarianceNormalization",
        "RMSNormalization",
        "RotaryEmbedding",
        "SwiGLU",
    }
)
"""The standard ops that vx converts through their definition in the `onnx` package."""


def standard_function(
    node: onnx.NodeProto, opset: int, inputs: Sequence[Expr | None]
) -> onnx.FunctionProto:
    schema = onnx.defs.get_schema(node.op_type, opset)
    if schema.has_function:  # type: ignore[attr-defined]
        body = schema.get_function_with_opset_version(opset)  # type: ignore[attr-defined]
    else:
        body = schema.get_context_dependent_function_with_opset_version(  # type: ignore[attr-defined]
            opset, node.SerializeToString(), [_type_of(x).SerializeToString() for x in inputs]
        )
    function: onnx.FunctionProto = onnx.FunctionProto.FromString(body)
    defaults = (attribute.default_value for attribute in schema.attributes.values())
    function.attribute_proto.extend(default for default in defaults if default.name)
    return function


def bound_body(function: onnx.FunctionProto, call: onnx.NodeProto) -> onnx.FunctionProto:
    """A copy of `function` with the attributes of `call` in place of references to them."""
    copy = onnx.FunctionProto()
    copy.CopyFrom(function)
    _bind(copy.node, {given.name: given for given in (*function.attribute_proto, *call.attribute)})
    return copy


def unfolded_size(model: onnx.ModelProto) -> int:
    """The number of nodes outside branches, with the model's functions written out."""
    bodies = {(f.domain, f.name, f.overload): f.node for f in model.functions}
    sizes: dict[tuple[str, str, str], int] = {}

    def count(nodes: Iterable[onnx.NodeProto], depth: int) -> int:
        total = 0
        for node in nodes:
            key = node.domain, node.op_type, node.overload
            if key in bodies and key not in sizes and depth < MAX_DEPTH:
                sizes[key] = 0  # conversion reports a function that calls itself
                sizes[key] = count(bodies[key], depth + 1)
            total += 1 + sizes.get(key, 0)
        return total

    return count(model.graph.node, 0) if bodies else len(model.graph.node)


def _bind(nodes: Iterable[onnx.NodeProto], given: dict[str, onnx.AttributeProto]) -> None:
    for node in nodes:
        for attribute in list(node.attribute):
            name, reference = attribute.name, attribute.ref_attr_name
            if reference in given:
                attribute.CopyFrom(given[reference])
                attribute.name = name
            elif reference:
                node.attribute.remove(attribute)
            else:
                _bind(attribute.g.node, given)


def _type_of(x: Expr | None) -> onnx.TypeProto:
    if x is None:
        return onnx.TypeProto()
    element_type = onnx.helper.np_dtype_to_tensor_dtype(dtype_of(x))
    return onnx.helper.make_tensor_type_proto(element_type, shape_of(x))
