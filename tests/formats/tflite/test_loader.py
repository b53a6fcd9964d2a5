"""What a model file may hold beyond single ops, and what `vx.load` says of a bad one."""

import numpy as np
import pytest
from ai_edge_litert import schema_py_generated as schema

import vx
from tests.formats.tflite.writer import Writer, load, record, run_tflite
from vx import Quantization

RNG = np.random.default_rng(0)
X = RNG.uniform(-1, 1, (2, 8)).astype(np.float32)
WEIGHTS = RNG.uniform(-1, 1, (6, 8)).astype(np.float32)
SCALE = Quantization.asymmetric(0.01)


def agrees(model, folder, *runs, atol=1e-5, through_delegate=True):
    """Check each run from the file and through the delegate, which must make one partition."""
    expected, graph = run_tflite(model, *runs), load(model, folder)
    ways = [[graph(*feeds) for feeds in runs]]
    if through_delegate:
        delegate = vx.tflite.delegate("sim")
        ways.append(run_tflite(model, *runs, delegate=delegate))
        assert [node.partition for node in delegate.report.nodes if node.partition != 0] == []
    for results in ways:
        for run, wanted in zip(results, expected, strict=True):
            for ours, theirs in zip(run, wanted, strict=True):
                assert (ours.shape, ours.dtype) == (theirs.shape, theirs.dtype)
                np.testing.assert_allclose(np.float64(ours), theirs, rtol=0, atol=atol)
    return graph


def dense(writer, kernel):
    return writer.finish(
        writer.op("FULLY_CONNECTED", [writer.input(X.shape), kernel], writer.tensor())
    )


def ints(writer, values, dtype=np.int32):
    return writer.constant(np.array(values, dtype))


@pytest.mark.parametrize("dtype", ["uint8", "int8", "int16"])
def test_quantize_and_dequantize(dtype, tmp_path):
    w, shifted = Writer(), Quantization.asymmetric(0.007, 0 if dtype == "int16" else 100)
    first = w.op("QUANTIZE", [w.input(X.shape)], w.tensor((), dtype, shifted))
    second = w.op("QUANTIZE", [first], w.tensor((), "int8", Quantization.asymmetric(0.021, -3)))
    agrees(w.finish(w.op("DEQUANTIZE", [first], w.tensor())), tmp_path, [X])
    w.subgraph.outputs.clear()
    agrees(w.finish(second), tmp_path, [X], atol=1)


def test_float16_weights_fold(tmp_path):
    w = Writer()
    kernel = w.op("DEQUANTIZE", [w.constant(np.float16(WEIGHTS))], w.tensor(WEIGHTS.shape))
    graph = agrees(dense(w, kernel), tmp_path, [X])
    assert [type(op) for op in graph.operations] == [vx.ops.FullyConnected]


@pytest.mark.parametrize("dtype", ["int8", "uint8", "int4"])
def test_dynamic_range_weights_are_dequantized(dtype, tmp_path):
    """Old files keep signed weights in uint8. TFLite also quantizes the data, hence NumPy."""
    w, steps = Writer(), np.int8(WEIGHTS * 7.9)
    packed = (steps.ravel()[::2] & 15) | (steps.ravel()[1::2] << 4) if dtype == "int4" else steps
    scales = [0.1] if dtype == "uint8" else [0.1, 0.2, 0.3, 0.4, 0.5, 0.6]
    quantization = Quantization.per_channel(1, scales)
    model = dense(w, w.constant(packed, quantization, shape=steps.shape, dtype=dtype))
    expected = X @ steps.T * scales
    np.testing.assert_allclose(load(model, tmp_path)(X)[0], expected, atol=1e-5)
    np.testing.assert_allclose(run_tflite(model, [X])[0][0], expected, atol=0.05)


def sparse_blocks(writer, matrix, block):
    """Blocks of (rows, columns), of which only those that are not all 0 are stored."""
    blocks = matrix.reshape(len(matrix) // block[0], block[0], -1, block[1]).swapaxes(1, 2)
    used = blocks.any(axis=(2, 3))
    compressed = record(
        "DimensionMetadata",
        format=schema.DimensionType.SPARSE_CSR,
        array_segments_type=schema.SparseIndexVector.Uint16Vector,
        array_segments=record("Uint16Vector", values=[0, *used.sum(axis=1).cumsum()]),
        array_indices_type=schema.SparseIndexVector.Uint8Vector,
        array_indices=record("Uint8Vector", values=list(used.nonzero()[1])),
    )
    first, *inner = (record("DimensionMetadata", dense_size=n) for n in (len(blocks), *block))
    sparsity = record(
        "SparsityParameters",
        traversal_order=[0, 1, 2, 3],
        block_map=[0, 1],
        dim_metadata=[first, compressed, *inner],
    )
    return writer.constant(blocks[used], shape=matrix.shape, sparsity=sparsity)


@pytest.mark.parametrize("block", [(1, 1), (1, 4), (3, 2)])
def test_sparse_weights(block, tmp_path):
    w, pruned = Writer(), WEIGHTS * np.kron([[1, 0], [0, 1]], np.ones((3, 4), np.float32))
    kernel = w.op("DENSIFY", [sparse_blocks(w, np.float32(pruned), block)], w.tensor(pruned.shape))
    graph = agrees(dense(w, kernel), tmp_path, [X])
    np.testing.assert_allclose(graph(X)[0], X @ pruned.T, atol=1e-5)


@pytest.mark.parametrize("dtype", ["int32", "int64"])
def test_shape_arithmetic_folds_with_open_sizes(dtype, tmp_path):
    w = Writer()
    x = w.input((1, 1, 4), shape_signature=[-1, -1, 4])
    shape = w.op("SHAPE", [x], w.tensor((3,), dtype), out_type=dtype.upper())
    bounds = [ints(w, [n]) for n in (0, 2, 1)]
    outer = w.op("STRIDED_SLICE", [shape, *bounds], w.tensor((2,), dtype))
    rows = w.op("REDUCE_PROD", [outer, ints(w, 0)], w.tensor((), dtype))
    rows = w.op("MUL", [rows, ints(w, 2, dtype)], w.tensor((), dtype))
    sizes = w.op("PACK", [rows, ints(w, -1, dtype)], w.tensor((2,), dtype), values_count=2)
    sizes = w.op("CAST", [sizes], w.tensor((2,), "int32"))
    model = w.finish(w.op("RESHAPE", [x, sizes], w.tensor()))

    with pytest.raises(vx.ModelError, match=r"open sizes, \(None, None, 4\).*input_shapes"):
        load(model, tmp_path)
    data, graph = (
        np.float32(RNG.random((3, 5, 4))),
        load(model, tmp_path, input_shapes={"t0": (3, 5, 4)}),
    )
    np.testing.assert_array_equal(graph(data)[0], run_tflite(model, [data])[0][0], strict=True)
    assert [type(op) for op in graph.operations] == [vx.ops.Reshape]


def test_an_open_batch_is_one(tmp_path):
    w = Writer()
    model = w.finish(w.op("NEG", [w.input((1, 8), shape_signature=[-1, 8])], w.tensor()))
    assert load(model, tmp_path).inputs[0].spec.array_shape == (1, 8)


def test_int64_past_32_bits_is_refused_not_cut(tmp_path):
    w = Writer()
    model = w.finish(w.op("NEG", [w.input((1,), "int64")], w.tensor((), "int64")))
    graph = agrees(model, tmp_path, [np.int64([-7])])
    with pytest.raises(vx.UnsupportedError, match="computes int64 in 32 bits") as caught:
        graph(np.int64([2**40]))
    assert isinstance(caught.value, vx.GraphError)
    with pytest.raises(RuntimeError, match="computes int64 in 32 bits"):
        run_tflite(model, [np.int64([2**40])], delegate=vx.tflite.delegate("sim"))


def test_signatures(tmp_path):
    w = Writer()
    w.subgraph.outputs.append(w.op("NEG", [w.input(X.shape)], w.tensor()))
    w.begin_subgraph()
    a, b = w.input(X.shape), w.input(X.shape)
    y = w.op("SUB", [a, b], w.tensor())
    inputs = [record("TensorMap", name=name, tensor_index=i) for name, i in (("b", b), ("a", a))]
    outputs = [record("TensorMap", name="gap", tensor_index=y)]
    fields = {"signature_key": "subtract", "subgraph_index": 1}
    w.model.signatureDefs.append(record("SignatureDef", inputs=inputs, outputs=outputs, **fields))
    model = w.finish(y)

    np.testing.assert_array_equal(load(model, tmp_path)(X)[0], -X)
    graph = load(model, tmp_path, signature="subtract")
    assert [tensor.name for tensor in (*graph.inputs, *graph.outputs)] == ["b", "a", "gap"]
    np.testing.assert_array_equal(graph(X, 2 * X)[0], X)
    with pytest.raises(vx.ModelError, match=r"no signature 'add'; use one of \['subtract'\]"):
        load(model, tmp_path, signature="add")


def running_sum():
    """Gives a variable before and after it adds the input to it. The variable starts at 5."""
    w = Writer()
    with w.called_subgraph() as init:
        first = w.op("FILL", [ints(w, X.shape), w.constant(np.float32(5))], w.tensor(X.shape))
        handle = w.op("VAR_HANDLE", [], w.tensor((), "resource"), shared_name="sum")
        w.op("ASSIGN_VARIABLE", [handle, first])
    w.op("CALL_ONCE", [], init_subgraph_index=init)
    handles = [w.op("VAR_HANDLE", [], w.tensor((), "resource"), shared_name="sum") for _ in "rw"]
    before = w.op("READ_VARIABLE", handles[:1], w.tensor(X.shape))
    w.op(
        "ASSIGN_VARIABLE", [handles[1], w.op("ADD", [before, w.input(X.shape)], w.tensor(X.shape))]
    )
    return w.finish(before, w.op("READ_VARIABLE", handles[:1], w.tensor(X.shape)))


def test_resource_variables(tmp_path, backend):
    agrees(running_sum(), tmp_path, [X], [2 * X], [X], through_delegate=False)
    with load(running_sum(), tmp_path, backend=backend) as graph:
        graph(X)
        np.testing.assert_allclose(graph(X)[0], 5 + X, atol=1e-5)
        graph.reset_state()
        np.testing.assert_allclose(graph(X), [5 + 0 * X, 5 + X], atol=1e-5)


def quantized(writer, shape, dtype, scale, peak):
    stored = np.rint(RNG.uniform(-peak, peak, shape) / scale).astype(dtype)
    return writer.constant(stored, Quantization.asymmetric(scale))


def test_an_integer_svdf_keeps_its_state(tmp_path):
    w = Writer()
    inputs = [
        w.input(X.shape, "int8", SCALE),
        quantized(w, (6, 8), "int8", 0.004, 0.5),
        quantized(w, (6, 4), "int16", 1e-4, 0.5),
        quantized(w, (3,), "int32", 2e-8, 0.5),
        w.tensor((2, 24), "int16", Quantization.asymmetric(2e-4), is_variable=True),
    ]
    y = w.tensor((), "int8", Quantization.asymmetric(0.02, 9))
    model = w.finish(w.op("SVDF", inputs, y, rank=2, fused_activation_function="RELU"))
    agrees(model, tmp_path, *([np.int8(X * n)] for n in (90, -50, 120, 30, 70)), atol=1)


def test_an_integer_lstm_keeps_its_state(tmp_path):
    w, hidden = Writer(), Quantization.asymmetric(0.006, 4)
    inputs = [w.input((2, 2, 4), "int8", SCALE)]
    inputs += [quantized(w, (3, size), "int8", 0.004, 0.5) for size in [4] * 4 + [3] * 4]
    inputs += [-1] * 3 + [quantized(w, (3,), "int32", 4e-5, 0.5) for _ in range(4)] + [-1] * 2
    inputs.append(w.tensor((2, 3), "int8", hidden, is_variable=True))
    inputs.append(w.tensor((2, 3), "int16", Quantization.asymmetric(2**-12), is_variable=True))
    y = w.tensor((), "int8", hidden)
    w.op("UNIDIRECTIONAL_SEQUENCE_LSTM", inputs, y, fused_activation_function="TANH")
    w.subgraph.operators[0].intermediates = [w.tensor((0,), "int8", hidden) for _ in range(5)]
    agrees(w.finish(y), tmp_path, *([np.int8(X * n).reshape(2, 2, 4)] for n in (90, -50)), atol=1)


def test_an_int8_pack_does_not_split_the_partition(tmp_path):
    w = Writer()
    rows = [w.op("RELU", [w.input(X.shape, "int8", SCALE)], w.tensor((), "int8", SCALE))] * 2
    packed = w.op("PACK", rows, w.tensor((), "int8", SCALE), values_count=2, axis=2)
    model = w.finish(w.op("RESHAPE", [packed], w.tensor((), "int8", SCALE), new_shape=[4, 8]))
    agrees(model, tmp_path, [np.int8(X * 100)], atol=0)


def test_a_convolutions_output_is_also_transposed_dequantized_and_read_on(tmp_path):
    w, wide = Writer(), Quantization.asymmetric(0.03, -5)
    y = w.input((1, 3, 5, 4), "int8", SCALE)
    results = []
    for size, scale in (((1, 1), 1e-4), ((3, 5), 3e-4)):
        kernel = quantized(w, (4, *size, 4), "int8", 0.01, 0.2)
        inputs = [y, kernel, quantized(w, (4,), "int32", scale, 0.5)]
        y = w.op(
            "CONV_2D", inputs, w.tensor((), "int8", wide), padding="VALID", stride_w=1, stride_h=1
        )
        results.append(y)
    turned = w.op("TRANSPOSE", [results[0], ints(w, [0, 3, 1, 2])], w.tensor((), "int8", wide))
    flat = w.op("RESHAPE", [y], w.tensor((), "int8", wide), new_shape=[1, 4])
    real = [w.op("DEQUANTIZE", [each], w.tensor()) for each in (results[0], turned, flat)]
    image = RNG.integers(-128, 128, (1, 3, 5, 4), np.int8)
    agrees(w.finish(*real), tmp_path, [image], atol=0.031)


def test_an_average_pool_does_not_count_padding(tmp_path):
    w, window = Writer(), {"filter_width": 5, "filter_height": 5, "stride_w": 1, "stride_h": 1}
    model = w.finish(w.op("AVERAGE_POOL_2D", [w.input((1, 5, 5, 1))], w.tensor(), **window))
    image = np.arange(1, 26, dtype=np.float32).reshape(1, 5, 5, 1)
    assert agrees(model, tmp_path, [image])(image)[0][0, 4, 4, 0] == pytest.approx(19)


def test_two_models_take_turns(tmp_path, backend):
    def rectifier(zero_point):
        w, form = Writer(), ((4,), "uint8", Quantization.asymmetric(0.5, zero_point))
        model = w.finish(w.op("RELU", [w.input(*form)], w.tensor(*form)))
        return load(model, tmp_path, backend=backend)

    with rectifier(10) as first, rectifier(12) as second:
        results = [graph(np.uint8([0, 9, 11, 20]))[0].tolist() for graph in (first, second, first)]
    assert results == [[10, 10, 11, 20], [12, 12, 12, 20], [10, 10, 11, 20]]


def test_a_buffer_after_the_flatbuffer(tmp_path):
    w = Writer()
    kernel = w.constant(WEIGHTS)
    w.model.buffers[1] = record("Buffer", offset=4096, size=WEIGHTS.nbytes)
    model = dense(w, kernel).ljust(4096, b"\0") + WEIGHTS.tobytes()
    agrees(model, tmp_path, [X])
    with pytest.raises(vx.ModelError, match="truncated"):
        load(model[:-1], tmp_path)


def test_the_old_opcode_field_alone(tmp_path):
    w = Writer()
    y = w.op("TANH", [w.input(X.shape)], w.tensor())
    w.model.operatorCodes[0].builtinCode = 0
    agrees(w.finish(y), tmp_path, [X])


def test_one_error_lists_every_unsupported_op(tmp_path):
    w = Writer()
    y = w.input(X.shape)
    for name in ("Mystery", "RELU", "Mystery", "RFFT2D"):
        y = w.op(name, [y], w.tensor(X.shape))
    y = w.op("RESHAPE", [y, w.input((2,), "int32")], w.tensor(X.shape))
    w.op("ADD", [y, -1], w.tensor(X.shape))
    w.input((), "string")
    with pytest.raises(vx.UnsupportedError) as caught:
        load(w.finish(y), tmp_path)
    assert str(caught.value).splitlines()[1:] == [
        "  input ('t8'): tensor 't8' is STRING, which the NPU lacks",
        "  Mystery (TFLite node 0 and 1 more): vx has no converter for this op",
        "  RFFT2D (TFLite node 3): vx has no converter for this op",
        "  RESHAPE (TFLite node 4): its shape is computed at run time; vx needs it constant",
        "  ADD (TFLite node 5): its input 'b' is omitted or empty",
    ]


def test_an_op_that_misfits_is_damage_and_one_that_vx_lacks_is_not(tmp_path):
    w = Writer()
    misfit = w.finish(w.op("ADD", [w.input((2,)), w.input((3,))], w.tensor((2,))))
    with pytest.raises(vx.ModelError, match=r"\.tflite: .*\n  ADD .* differ on axis 0"):
        load(misfit, tmp_path)
    w = Writer()
    with pytest.raises(vx.UnsupportedError) as caught:
        load(w.finish(w.op("RFFT2D", [w.input((2,))], w.tensor((2,)))), tmp_path)
    assert not isinstance(caught.value, vx.ModelError)


def test_an_error_at_compile_time_names_the_file(tmp_path):
    w, shape = Writer(), (2,) * 7
    graph = load(w.finish(w.op("PACK", [w.input(shape[1:])] * 2, w.tensor(shape))), tmp_path)
    with pytest.raises(vx.UnsupportedError, match=r"\.tflite: Stack .* up to 6 axes"):
        graph.compile()


@pytest.mark.parametrize("name", ["FILL", "RANGE"])
def test_a_huge_constant_is_refused_before_it_is_made(name, tmp_path):
    w = Writer()
    inputs = [[2**20, 2**20], 1] if name == "FILL" else [0, 2**31 - 1, 1]
    model = w.finish(w.op(name, [ints(w, each) for each in inputs], w.tensor((), "int32")))
    limit = "2 GiB" if name == "FILL" else "67108864 elements"
    with pytest.raises(vx.UnsupportedError, match=f"past the limit of {limit}"):
        load(model, tmp_path)


@pytest.mark.parametrize("kind", ["resources", "sparse"])
def test_a_damaged_file_raises_only_vx_errors(kind, tmp_path):
    w, rng, refused = Writer(), np.random.default_rng(1), 0
    model = running_sum() if kind == "resources" else dense(w, sparse_blocks(w, WEIGHTS, (3, 2)))
    for _ in range(300):
        damaged = bytearray(model)
        damaged[rng.integers(8, len(model))] = rng.choice([0, 1, 2, 4, 7, 255])
        try:
            load(bytes(damaged), tmp_path).compile()
        except vx.Error:
            refused += 1
    assert refused > 30
