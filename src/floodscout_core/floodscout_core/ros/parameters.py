"""ROS parameters from a schema."""

from typing import Any

from rcl_interfaces.msg import FloatingPointRange, IntegerRange, ParameterDescriptor
from rclpy.exceptions import InvalidParameterValueException

from floodscout_core.runtime.schema import Option, Settings


def declare(node: Any, schema: type[Settings]) -> None:
    """Types are left to the schema, which takes `tau:=1` and explains what it refuses."""
    for name, spec in schema.options().items():
        descriptor = ParameterDescriptor(
            description=spec.description, additional_constraints=spec.allowed, dynamic_typing=True
        )
        if spec.bounds and isinstance(spec.default, int):
            low, high = map(int, spec.bounds)
            descriptor.integer_range = [IntegerRange(from_value=low, to_value=high)]
        elif spec.bounds:
            least, most = map(float, spec.bounds)
            descriptor.floating_point_range = [FloatingPointRange(from_value=least, to_value=most)]
        try:
            node.declare_parameter(name, spec.written_default, descriptor)
        except InvalidParameterValueException:
            spec.read(name, node._parameter_overrides[name].value)
            raise


def from_ros(spec: Option, value: Any) -> Any:
    """YAML reads an unquoted `off` as false, and `1` as a whole number."""
    if isinstance(spec.default, float) and type(value) is int:
        return float(value)
    return "off" if value is False and (spec.unquoted or "off" in spec.choices) else value
