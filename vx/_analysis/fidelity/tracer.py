"""Run a graph on the simulator, and read any of its tensors."""

import numpy as np

from vx._analysis.models import refuse_binary
from vx._analysis.taps import Simulation
from vx._backend import options_of
from vx._core.graph import Graph, carried_state, initial_state
from vx._core.program import Value
from vx._core.spec import transpose_array
from vx._core.tensor import Tensor
from vx._core.types import Array
from vx._data.samples import Sample
from vx._passes.pipeline import trace


class Tracer:
    """Keeps every tensor of the latest run, and carries the state on to the next."""

    def __init__(self, graph: Graph) -> None:
        self.graph = graph
        self.lowered, self._locations = trace(graph)
        refuse_binary(self.lowered.program)
        self._simulation = Simulation(self.lowered.program, options_of(graph).target)
        self.state = dict(initial_state(graph))
        self.values: dict[Value, Array] = {}

    def run(self, sample: Sample) -> None:
        given = self.state | dict(zip(self.graph.inputs, sample, strict=True))
        feeds = [given[x] for x in self.lowered.inputs]
        self.values = {}
        self._simulation.run(feeds, self.values.setdefault)
        for variable, update in carried_state(self.graph).items():
            self.state[variable] = given[update] if update in given else self.stored(update)

    def stored(self, tensor: Tensor) -> Array:
        location = self._locations[tensor]
        array = self.values[location.value].reshape(location.value.spec.array_shape)
        return transpose_array(array, location.perm).reshape(tensor.spec.array_shape)

    def real(self, tensor: Tensor) -> Array:
        return tensor.spec.dequantize(self.stored(tensor)).astype(np.float64)
