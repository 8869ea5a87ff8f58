"""A plan as Core ML operations, for one row of a fixed length.

Values are fp16 and [1, channels, 1, tokens], and products are 1x1 convolutions, as the Neural Engine wants.
All that needs integers comes first, so that Core ML can leave the CPU once and for all. For the same reason
GATHER does nothing: outputs have every token, and the caller picks.
"""

from typing import Any

import numpy as np
from coremltools.converters.mil import Builder as mb
from coremltools.converters.mil.mil import types

from .. import errors
from ..backend import Plan, Step, Tensor
from ._package import PADDING, output_name
from ._palette import palettize

Var = Any  # coremltools has no types.

UNSEEN = np.float16(-30000)  # Finite, so that a row of padding is no NaN.

# A norm first divides a row down to this size. The squares of 4,000 such values have a sum that fits fp16,
# and a row that was divided still has a variance far above epsilon. So the result stays the same.
NORMED_MAX = 4
EMBEDDING_BITS = 8


def input_specs(tokens: int) -> dict[str, Any]:
    shapes = {"ids": (tokens,), "positions": (tokens,), "spans": (tokens,), "question_type": (1,)}
    return {name: mb.placeholder(shape, dtype=types.int32) for name, shape in shapes.items()}


class Weights:
    """Makes constants. A matrix is converted once, and stored once for the functions of all lengths."""

    def __init__(self, bits: int | None) -> None:
        self._bits = bits
        self._matrices: dict[str, Any] = {}

    @staticmethod
    def read(tensor: Tensor, name: str) -> Any:
        values = tensor.read()
        if not np.abs(values).max() <= np.finfo(np.float16).max:
            raise errors.ModelError(f"{name} has a weight that does not fit fp16")
        return values

    def vector(self, tensor: Tensor | None, name: str) -> Any:
        return None if tensor is None else self.read(tensor, name)[0].astype(np.float16)

    def matrix(self, step: Step) -> Var:
        assert step.weight
        bits = None if step.sensitive or step.kind == "norm" else self._bits
        if step.name not in self._matrices:
            values = self.read(step.weight, step.name)
            bits = bits and (EMBEDDING_BITS if step.kind == "embed" else bits)
            self._matrices[step.name] = palettize(values, bits) if bits else values.astype(np.float16)
        stored = self._matrices[step.name]
        kernel = (1, 1) if step.kind == "linear" else ()

        def shared(part: str, values: Any, *shape: int) -> Var:
            constant = mb.const(val=values.reshape(*shape))
            constant.op.weight_id = f"{step.name}.{part}"
            return constant

        if isinstance(stored, np.ndarray):
            return shared("values", stored, *stored.shape, *kernel)
        index_type = types.nptype_from_builtin(types.string_to_builtin(f"uint{stored.bits}"))
        dense = mb.constexpr_lut_to_dense(
            indices=shared("indices", stored.indices.view(index_type), *stored.indices.shape, *kernel),
            lut=shared("levels", stored.levels, 1, 1, *kernel, -1, 1),
        )
        scales = shared("scales", stored.scales, -1, 1, *kernel)
        return mb.constexpr_blockwise_shift_scale(data=dense, scale=scales)


class Pass:
    """One walk through the plan, inside a function that is being built."""

    def __init__(self, plan: Plan, weights: Weights, inputs: dict[str, Var]) -> None:
        self._plan, self._weights, self._inputs = plan, weights, inputs
        self._tokens: int = inputs["ids"].shape[0]
        self._looked_up = {
            step: self._look_up(step) for step in plan.steps if step.weight and step.kind != "linear"
        }
        ropes = sorted({(step.rope_base, step.head_width) for step in plan.steps if step.epilogue == "rope"})
        self._angles = {key: self._make_angles(*key) for key in ropes}
        views = sorted({(step.window, step.uses_spans) for step in plan.steps if step.kind == "attention"})
        self._masks = {key: self._make_mask(*key) for key in views}

    def outputs(self) -> list[Var]:
        buffers: dict[int, Var] = {}
        names = {buffer.index: output_name(i) for i, buffer in enumerate(self._plan.outputs)}
        for step in self._plan.steps:
            x = buffers[step.input.index] if step.input else self._looked_up[step]
            x = self._normalize(step, x) if step.norm_weight else x
            if step.kind == "linear":
                x = self._linear(step, x, buffers.get(step.output.index))
            elif step.kind == "attention":
                x = self._attend(step, x)
            elif step.kind == "norm" and step.weight:
                x = mb.add(x=x, y=self._looked_up[step])
            buffers[step.output.index] = x
        for index, name in names.items():
            buffers[index].set_name(name)
        return [buffers[index] for index in names]

    # ---- From integers ----

    def _rows_of(self, table: Var, name: str) -> Var:
        """A table's rows for an input, as [width, tokens]."""
        return mb.transpose(x=mb.gather(x=table, indices=self._inputs[name], axis=0), perm=[1, 0])

    def _look_up(self, step: Step) -> Var:
        rows = self._rows_of(self._weights.matrix(step), "ids" if step.kind == "embed" else "question_type")
        return mb.reshape(x=rows, shape=[1, rows.shape[0], 1, rows.shape[1]])

    def _make_angles(self, base: float, width: int) -> list[Var]:
        """The factors of a head, and of the head with its halves swapped."""
        frequencies = 1 / (base ** (np.arange(0, width, 2) / width)).astype(np.float32)
        angles = np.outer(np.arange(self._tokens, dtype=np.float32), frequencies)
        tables = np.hstack([np.cos(angles)] * 2), np.hstack([-np.sin(angles), np.sin(angles)])
        rows = (self._rows_of(table.astype(np.float16), "positions") for table in tables)
        return [mb.reshape(x=each, shape=[1, 1, width, self._tokens]) for each in rows]

    def _make_mask(self, window: int, uses_spans: bool) -> Var:
        """What is added to the scores, [1, 1, queries, keys]."""

        def crossed(name: str) -> list[Var]:
            shapes = [1, 1, self._tokens, 1], [1, 1, 1, self._tokens]
            return [mb.reshape(x=self._inputs[name], shape=shape) for shape in shapes]

        own, other = crossed("spans")
        sees = mb.greater_equal(x=other, y=PADDING + 1)
        if window >= 0:
            here, there = crossed("positions")
            sees = mb.logical_and(x=sees, y=mb.less_equal(x=mb.abs(x=mb.sub(x=here, y=there)), y=window))
        if uses_spans:
            outside = mb.logical_or(x=mb.equal(x=own, y=0), y=mb.equal(x=other, y=0))
            sees = mb.logical_and(x=sees, y=mb.logical_or(x=outside, y=mb.equal(x=own, y=other)))
        return mb.mul(x=mb.cast(x=mb.logical_not(x=sees), dtype="fp16"), y=UNSEEN)

    # ---- The steps ----

    def _normalize(self, step: Step, x: Var) -> Var:
        largest = mb.reduce_max(x=mb.abs(x=x), axes=[1], keep_dims=True)
        excess = mb.maximum(x=mb.mul(x=largest, y=np.float16(1 / NORMED_MAX)), y=np.float16(1))
        return mb.layer_norm(
            x=mb.real_div(x=x, y=excess),
            axes=[1],
            gamma=self._weights.vector(step.norm_weight, step.name),
            beta=self._weights.vector(step.norm_bias, step.name),
            epsilon=np.float16(step.norm_epsilon),
        )

    def _linear(self, step: Step, x: Var, before: Var) -> Var:
        x = mb.conv(x=x, weight=self._weights.matrix(step), bias=self._weights.vector(step.bias, step.name))
        match step.epilogue:
            case "rope":
                return self._rotate(step, x)
            case "geglu":
                gate, values = mb.split(x=x, split_sizes=[step.output.width] * 2, axis=1)
                return mb.mul(x=mb.gelu(x=gate, mode="EXACT"), y=values)
            case "gelu":
                return mb.gelu(x=x, mode="EXACT")
            case "relu":
                return mb.relu(x=x)
            case "add":
                return mb.add(x=before, y=x)
        return x

    def _as_heads(self, step: Step, x: Var) -> Var:
        shape = (1, 3 * step.heads, step.head_width, self._tokens)
        return x if x.shape == shape else mb.reshape(x=x, shape=shape)

    def _rotate(self, step: Step, x: Var) -> Var:
        """The result stays in heads, for the attention that follows."""
        cosines, sines = self._angles[step.rope_base, step.head_width]
        turning, values = mb.split(
            x=self._as_heads(step, x), split_sizes=[2 * step.heads, step.heads], axis=1
        )
        low, high = mb.split(x=turning, split_sizes=[step.head_width // 2] * 2, axis=2)
        swapped = mb.concat(values=[high, low], axis=2)
        turned = mb.add(x=mb.mul(x=turning, y=cosines), y=mb.mul(x=swapped, y=sines))
        return mb.concat(values=[turned, values], axis=1)

    def _attend(self, step: Step, x: Var) -> Var:
        queries, keys, values = mb.split(x=self._as_heads(step, x), split_sizes=[step.heads] * 3, axis=1)
        scores = mb.matmul(x=mb.mul(x=queries, y=np.float16(step.head_width**-0.5)), y=keys, transpose_x=True)
        shares = mb.softmax(x=mb.add(x=scores, y=self._masks[step.window, step.uses_spans]), axis=3)
        mixed = mb.matmul(x=values, y=shares, transpose_y=True)
        return mb.reshape(x=mixed, shape=[1, step.output.width, 1, self._tokens])
