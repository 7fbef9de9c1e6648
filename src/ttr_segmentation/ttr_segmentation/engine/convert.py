"""From an ordinary PyTorch module to a program, or a refusal that names the layer at fault."""

import operator
from collections.abc import Callable
from typing import Any

import torch
from timm.layers.norm_act import BatchNormAct2d
from torch import fx, nn
from torch.nn import functional

from floodscout_core.errors import InputError
from ttr_segmentation.engine.layers import (
    Activation,
    AveragePool,
    ChannelAffine,
    Convolution,
    GlobalMean,
    MaxPool,
    PooledConvolution,
    Windowed,
    channels_first,
)
from ttr_segmentation.engine.program import GLOBAL, Program, Step, Value

# Keyed by module type, function or method name. Types match exactly: a subclass may do anything.
_ACTIVATIONS: dict[object, Activation] = {
    key: activation
    for keys, activation in (
        ((nn.ReLU, functional.relu, torch.relu), Activation(torch.relu, "relu")),
        ((nn.ReLU6, functional.relu6), Activation(functional.relu6, "hardtanh", (0.0, 6.0))),
        ((nn.Hardswish, functional.hardswish), Activation(functional.hardswish, "hardswish")),
        ((nn.SiLU, functional.silu), Activation(functional.silu, "swish")),
        ((nn.Sigmoid, torch.sigmoid, "sigmoid"), Activation(torch.sigmoid, "sigmoid")),
        (
            (nn.Hardsigmoid, functional.hardsigmoid),
            Activation(functional.hardsigmoid, "hardsigmoid"),
        ),
    )
    for key in keys
}
_IDENTITIES = (nn.Identity, nn.Dropout, nn.Dropout2d, "contiguous")
_ARITHMETIC = (operator.add, operator.mul, torch.add, torch.mul)


class UnsupportedLayerError(InputError):
    def __init__(self, name: str, kind: str, reason: str = "it is not known to be local") -> None:
        super().__init__(
            f"the engine cannot run layer {name!r} ({kind}) exactly, since {reason}: "
            "use a convolutional encoder such as a ResNet, MobileNet or EfficientNet"
        )


def convert(
    module: nn.Module, *, device: torch.device | None = None, dtype: torch.dtype = torch.float32
) -> Program:
    """Convert a module with one input and one output, which is put in evaluation mode."""
    graph = _Tracer().trace(module.eval())
    builder = _Builder(module)
    for node in graph.nodes:
        if node.op not in ("placeholder", "output"):
            builder.add(node)
    (result,) = next(iter(reversed(graph.nodes))).args
    if not isinstance(result, fx.Node):
        raise UnsupportedLayerError("output", type(result).__name__, "it is not one tensor")
    return Program(
        builder.source,
        builder.steps,
        builder.value(result),
        device=device or torch.device("cpu"),
        dtype=dtype,
    )


class _Tracer(fx.Tracer):
    def is_leaf_module(self, m: nn.Module, module_qualified_name: str) -> bool:
        known = isinstance(m, nn.Conv2d | nn.BatchNorm2d | nn.MaxPool2d | nn.AvgPool2d)
        return known or super().is_leaf_module(m, module_qualified_name)

    def call_module(self, m: nn.Module, forward: Callable[..., Any], args: Any, kwargs: Any) -> Any:
        try:
            return super().call_module(m, forward, args, kwargs)
        except UnsupportedLayerError:
            raise
        except Exception as error:  # tracing runs the layer's own code, which may raise anything
            reason = "what it does depends on its input"
            raise UnsupportedLayerError(self.path_of_module(m), type(m).__name__, reason) from error


class _Builder:
    def __init__(self, root: nn.Module) -> None:
        self.source = Value(name="input", stride=1)
        self.steps: list[Step] = []
        self._root = root
        self._values: dict[fx.Node, Value] = {}
        self._foldable: dict[fx.Node, Convolution] = {}
        # What is known of the node being added.
        self._name = self._kind = ""
        self._inputs: list[Value] = []
        self._tail_of: Convolution | None = None

    def value(self, node: fx.Node) -> Value:
        return self.source if node.op == "placeholder" else self._values[node]

    def add(self, node: fx.Node) -> None:
        operands = node.args[0] if node.target is torch.cat else node.args
        sources = [item for item in operands if isinstance(item, fx.Node)]  # type: ignore[union-attr]
        self._inputs = [self.value(source) for source in sources]
        self._tail_of = self._foldable.get(sources[0]) if len(sources) == 1 else None
        if node.op == "call_module":
            module = self._root.get_submodule(str(node.target))
            self._name, self._kind = str(node.target), type(module).__name__
            self._add_module(module)
        else:
            self._name = next(reversed(node.meta.get("nn_module_stack", {node.name: None})))
            self._kind = getattr(node.target, "__name__", str(node.target))
            self._add_function(node)
        self._values[node] = self._inputs[0]
        if self._tail_of and len(node.users) == 1:
            self._foldable[node] = self._tail_of

    def _require(self, condition: object, reason: str = "it is not known to be local") -> None:
        if not condition:
            raise UnsupportedLayerError(self._name, self._kind, reason)

    def _emit(self, layer: Callable[..., torch.Tensor], stride: int | None = None) -> None:
        strides = {value.stride for value in self._inputs} - {GLOBAL}
        self._require(len(strides) <= 1, "its inputs differ in resolution")
        output = Value(
            name=self._name, stride=max(strides, default=GLOBAL) if stride is None else stride
        )
        self.steps.append(Step(layer=layer, inputs=tuple(self._inputs), output=output))
        self._inputs = [output]
        self._tail_of = layer if isinstance(layer, Convolution) else None

    def _add_module(self, module: Any) -> None:
        kind = type(module)
        if kind in _ACTIVATIONS:
            self._add_activation(_ACTIVATIONS[kind])
        elif kind is nn.Conv2d:
            self._require(module.padding_mode == "zeros", "it does not pad with zeros")
            self._require(not isinstance(module.padding, str), "its padding is not a number")
            for sides in (module.kernel_size, module.stride, module.padding, module.dilation):
                self._square(sides)
            pooled = self._inputs[0].stride == GLOBAL
            self._require(not pooled or module.groups == 1, "it is grouped over a pooled value")
            self._add_windowed(PooledConvolution(module) if pooled else Convolution(module))
        elif kind in (nn.BatchNorm2d, BatchNormAct2d):
            self._add_norm(module)
        elif kind in (nn.MaxPool2d, nn.AvgPool2d):
            self._add_pool(module)
        elif kind is nn.AdaptiveAvgPool2d and module.output_size in (1, (1, 1)):
            self._emit(GlobalMean(), GLOBAL)
        elif kind is nn.Upsample:
            self._require(module.mode == "nearest", "only nearest upsampling is local to a tile")
            factor, stride = self._square(module.scale_factor or 0), self._inputs[0].stride
            self._require(factor and stride and not stride % factor, "its factor splits a pixel")
            self._emit(
                lambda x: channels_first(functional.interpolate, x, None, factor),
                int(stride / factor),
            )
        else:
            self._require(kind in _IDENTITIES)

    def _add_function(self, node: fx.Node) -> None:
        target, args, kwargs = node.target, node.args, node.kwargs
        if node.op != "get_attr" and target in _ACTIVATIONS:
            self._add_activation(_ACTIVATIONS[target])
        elif target in _ARITHMETIC and len(self._inputs) == 2 and not kwargs:
            self._add_arithmetic(target)
        elif target is torch.cat and kwargs.get("dim", args[-1]) == 1:
            self._require(len({part.stride for part in self._inputs}) == 1, "it joins unlike maps")
            self._emit(lambda *parts: torch.cat(parts, -1))
        elif target in ("mean", torch.mean) and kwargs.get("keepdim"):
            axes = kwargs.get("dim", args[-1])
            self._require(axes in ((2, 3), [2, 3], (-2, -1)), "it is not a mean over the picture")
            self._emit(GlobalMean(), GLOBAL)
        else:
            self._require(target in _IDENTITIES)

    def _add_arithmetic(self, operation: Any) -> None:
        self._inputs.sort(key=lambda value: value.stride == GLOBAL)
        if self._inputs[1].stride == GLOBAL:
            self._emit(lambda x, pooled: operation(x, pooled.to(x.dtype)))
        else:
            self._emit(operation)

    def _square(self, sides: Any) -> Any:
        first, second = sides if isinstance(sides, tuple) else (sides, sides)
        self._require(first == second, "it is not square")
        return first

    def _add_windowed(self, layer: Windowed) -> None:
        keeps_grid = layer.kernel - layer.stride <= 2 * layer.padding < layer.kernel
        self._require(keeps_grid, "its padding does not keep the grid of tiles")
        self._require(self._inputs[0].stride or not layer.halo, "it slides over a pooled value")
        self._emit(layer, self._inputs[0].stride * layer.stride)

    def _add_pool(self, pool: nn.MaxPool2d | nn.AvgPool2d) -> None:
        kernel, stride, padding = map(self._square, (pool.kernel_size, pool.stride, pool.padding))
        self._require(not pool.ceil_mode or kernel == stride, "it rounds its size up")
        if isinstance(pool, nn.MaxPool2d):
            self._require(self._square(pool.dilation) == 1, "it is dilated")
            self._add_windowed(MaxPool(kernel=kernel, stride=stride, padding=padding, lowest=True))
        else:
            plain = (pool.count_include_pad or not padding) and not pool.divisor_override
            self._require(plain, "its divisor is not its window's area")
            self._add_windowed(AveragePool(kernel=kernel, stride=stride, padding=padding))

    def _add_norm(self, norm: Any) -> None:
        self._require(norm.track_running_stats, "it takes its statistics from the batch")
        scale = (norm.running_var + norm.eps).rsqrt() * (norm.weight.detach() if norm.affine else 1)
        shift = (norm.bias.detach() if norm.affine else 0) - norm.running_mean * scale
        if self._tail_of:
            self._tail_of.fold(scale, shift)
        else:
            self._emit(ChannelAffine(scale, shift))
        if isinstance(norm, BatchNormAct2d):
            self._name, self._kind = f"{self._name}.act", type(norm.act).__name__
            self._add_module(norm.act)

    def _add_activation(self, activation: Activation) -> None:
        if self._tail_of:
            self._tail_of.activation, self._tail_of = activation, None
        else:
            self._emit(activation)
