"""Simulate the quantized graph as it is built, and fit each layer to what reaches it."""

from collections.abc import Callable, Sequence

import numpy as np

from vx._core.ir import OpNode
from vx._core.spec import TensorSpec
from vx._core.tensor import Tensor, computed
from vx._core.types import Array
from vx._quantize.build import Builder, Problem
from vx._quantize.clamps import Clamps
from vx._quantize.encodings import Encodings
from vx._quantize.execute import Batches, Isolated, count_of, last_uses, walk
from vx._quantize.fit import Constant, fit_layer
from vx._quantize.sums import SumRoute, route_sums


class FittingBuilder(Builder):
    def __init__(
        self, problem: Problem, encodings: Encodings, clamps: Clamps, advance: Callable[[], object]
    ) -> None:
        super().__init__(problem, encodings, clamps)
        draft = Builder(problem, encodings, clamps)
        self._routes = route_sums(draft.build(), draft.counterparts)
        self._advance = advance
        self._floats: Batches = {}
        self._held: dict[OpNode | None, Batches] = {}
        """The inputs of each layer that will run again, together with a sum."""
        self.weight_noise: dict[OpNode, Array] = {}
        self.live: Batches = {}
        """The new graph's tensors on the samples. At the end, its outputs are left."""

    def _add_nodes(self) -> None:
        problem, dying = self._problem, last_uses(self._problem.model)
        for x, batch in problem.feeds.items():
            (new,) = self._versions[x]
            is_real = x.datatype.is_float
            self.live[new] = np.stack([new.spec.quantize(a) for a in batch]) if is_real else batch
        hosts = {route.inside for route in self._routes.values()}
        for node, self._floats in walk(problem.model, problem.feeds, problem.reference):
            self._add(node)
            if counterpart := self.counterparts.get(node):
                self._simulate(counterpart, self._routes.get(node, SumRoute()))
                if node in hosts:
                    self._held[node] = {x: self.live[x] for x in computed(counterpart.inputs)}
            for x in dying[node]:
                del self._versions[x]
            needed = {new for versions in self._versions.values() for new in versions}
            self.live = {x: batch for x, batch in self.live.items() if x in needed}
            self._advance()

    def _weights(self, layer: OpNode, x: Tensor) -> Sequence[Constant]:
        clamp = self._clamps[self._clamped[layer]] if layer in self._clamped else None
        kernel, bias, self.weight_noise[layer] = fit_layer(
            layer, self.live[x], x.spec, self._floats[layer.output], clamp
        )
        return kernel, bias

    def _in_encoding(self, x: Tensor, encoding: TensorSpec, layer: str) -> Tensor:
        version = super()._in_encoding(x, encoding, layer)
        if version not in self.live and (conversion := self._ir.producer(version)):
            self._simulate(conversion, SumRoute())
        return version

    def _simulate(self, node: OpNode, route: SumRoute) -> None:
        nodes = [self.counterparts[route.inside], node] if route.inside else [node]
        run = Isolated(nodes, self._problem.simulator, virtual=route.as_convolution)
        inputs = self.live | self._held.pop(route.inside, {})
        self.live |= run(inputs, count_of(self._problem.feeds))
