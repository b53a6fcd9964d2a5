"""Forms that the node tests leave out, against ONNX Runtime. Shapes are in NumPy's order."""

import itertools

import numpy as np
import pytest

from tests.formats.onnx.models import check, load, node_kinds, noise, op_names, parse

RULES = ["half_pixel", "pytorch_half_pixel", "align_corners", "asymmetric", "half_pixel_symmetric"]
ROUNDINGS = ["round_prefer_floor", "round_prefer_ceil", "floor", "ceil"]


def single(node, shape, opset=19, **initializers):
    """A model of one float input `x` and one output `y`."""
    return parse(f"(float{list(shape)} x) => (y) {{ {node} }}", opset, **initializers)


@pytest.mark.parametrize(("counts_padding", "corner"), [(1, 6.84), (0, 19)])
def test_padded_average_pool(counts_padding, corner):
    options = f"kernel_shape=[5,5], pads=[2,2,2,2], count_include_pad={counts_padding}"
    graph = load(single(f"y = AveragePool<{options}>(x)", (1, 1, 5, 5)))
    (y,) = graph(np.arange(1, 26, dtype=np.float32).reshape(1, 1, 5, 5))
    assert y[0, 0, -1, -1] == pytest.approx(corner)


def test_bilinear_resize_keeps_the_models_scale(backend):
    model = single('y = Resize<mode="linear">(x, , s)', (1, 1, 2, 4), s=[1, 1, 0.6, 0.6])
    with load(model, backend=backend) as graph:
        (y,) = graph(np.arange(1, 9, dtype=np.float32).reshape(1, 1, 2, 4))
    np.testing.assert_allclose(y, [[[[8 / 3, 13 / 3]]]], rtol=1e-5)


@pytest.mark.parametrize("rule", RULES)
@pytest.mark.parametrize("rounding", [*ROUNDINGS, "linear"])
def test_resize_follows_each_rule(rule, rounding):
    mode = 'mode="linear"' if rounding == "linear" else f'nearest_mode="{rounding}"'
    node = f'y = Resize<{mode}, coordinate_transformation_mode="{rule}">'
    for scales in ([1, 1, 2.0, 2], [1, 1, 0.7, 1.6]):
        check(single(f"{node}(x, , s)", (2, 3, 5, 4), s=scales))
    check(single(f"{node}(x, , , s)", (2, 3, 5, 4), s=[2, 3, 8, 3]))


@pytest.mark.parametrize(
    "options",
    [
        'coordinate_transformation_mode="asymmetric", nearest_mode="floor"',
        'coordinate_transformation_mode="half_pixel"',
        'coordinate_transformation_mode="half_pixel", mode="linear"',
        'coordinate_transformation_mode="align_corners", mode="linear"',
    ],
)
@pytest.mark.parametrize("scales", [[1.0, 1, 2, 2], [1.0, 2, 2, 1]])
def test_the_usual_resizes_are_the_npus_own(options, scales):
    assert (
        node_kinds(check(single(f"y = Resize<{options}>(x, , s)", (2, 3, 5, 4), s=scales)))[
            "RESIZE"
        ]
        == 1
    )


@pytest.mark.parametrize(("op", "opset"), [("Upsample", 9), ("Resize", 10)])
@pytest.mark.parametrize("mode", ["nearest", "linear"])
def test_old_resizes(op, opset, mode):
    check(single(f'y = {op}<mode="{mode}">(x, s)', (2, 3, 5, 4), opset, s=[1, 1, 2, 1.5]))


def test_matmul_of_two_vectors():
    graph = load(parse("(float[3] a, float[3] b) => (y) { y = MatMul(a, b) }"))
    (y,) = graph(np.float32([1, 2, 3]), np.float32([3, 3, 3]))
    assert (y.shape, y.item()) == ((), 18)


@pytest.mark.parametrize(
    ("node", "x", "w"),
    [
        ("ConvTranspose<strides=[2,1], pads=[1,0,0,1]>", (2, 2, 5, 4), (2, 3, 3, 2)),
        ("ConvTranspose", (1, 2, 3), (2, 2, 3)),
        ("ConvTranspose<group=2, strides=[2,2]>", (1, 4, 3, 5), (4, 3, 2, 2)),
        ("ConvTranspose<group=4, dilations=[2,1]>", (1, 4, 3, 5), (4, 1, 2, 3)),
        ('ConvTranspose<auto_pad="SAME_LOWER", strides=[2,2]>', (1, 2, 3, 5), (2, 3, 3, 3)),
        ("Conv<group=960, pads=[1,1,1,1]>", (1, 960, 2, 3), (960, 1, 3, 3)),
        ("Conv<group=2, dilations=[2,1], pads=[2,0,1,3]>", (2, 4, 6, 5), (6, 2, 2, 3)),
        ("Conv<group=3, strides=[2], pads=[1,0]>", (2, 3, 9), (6, 1, 3)),
        ('Conv<auto_pad="SAME_LOWER">', (2, 3, 9), (5, 3, 4)),
        ("Conv<strides=[1,2,1], pads=[1,0,0,0,1,1]>", (1, 2, 3, 6, 4), (5, 2, 2, 3, 1)),
        ("Conv<group=2>", (1, 2, 3, 6, 4), (4, 1, 2, 3, 1)),
    ],
)
def test_convolutions_absorb_their_batch_norm(node, x, w):
    channels = load(single(f"y = {node}(x, w)", x, w=noise(*w))).outputs[0].spec.array_shape[1]
    b, gamma, beta, mean, spread = noise(5, channels)
    text = f"c = {node}(x, w, b)\n y = BatchNormalization(c, gamma, beta, mean, var)"
    model = single(text, x, w=noise(*w), b=b, gamma=gamma, beta=beta, mean=mean, var=spread**2 + 1)
    graph = check(model)
    assert ("BatchNorm" in op_names(graph)) == node.startswith("ConvTranspose<group=2")
    assert "GROUPED_CONV2D" not in node_kinds(graph) or w[1] > 1


def test_an_output_that_feeds_later_layers_is_not_folded_away():
    text = """(float[1,2,4,5] x) => (c, y) {
        c = Conv(x, w)
        d = Mul(c, s)
        y = Conv(d, v) }"""
    check(parse(text, w=noise(3, 2, 2, 2), s=noise(3, 1, 1), v=noise(2, 3, 1, 1)))


def test_a_dense_layer_takes_its_bias_but_not_a_term_that_varies_by_row():
    text = "m = MatMul(x, w)\n n = Add(b, m)\n y = Add(n, rows)"
    graph = check(single(text, (2, 4, 3), w=noise(3, 4), b=noise(4), rows=noise(4, 1)))
    assert op_names(graph) == ["FullyConnected", "Add"]


def test_pools_on_seeded_windows():
    generator = np.random.default_rng(0)
    kinds = ["MaxPool<", "AveragePool<", "AveragePool<count_include_pad=1, "]
    for kind, rank, ceil, _ in itertools.product(kinds, (1, 2, 3), (0, 1), range(2)):
        ksize, strides = generator.integers(2, 4, rank), generator.integers(1, 4, rank)
        pads = generator.integers(0, 2, 2 * rank)
        window = f"kernel_shape={ksize.tolist()}, strides={strides.tolist()}, pads={pads.tolist()}"
        check(single(f"y = {kind}{window}, ceil_mode={ceil}>(x)", (2, 3, 5, 7, 4)[: 2 + rank], 22))


@pytest.mark.parametrize(
    ("node", "opset"),
    [
        ("y = Softmax(x)", 11),
        ("y = LogSoftmax<axis=2>(x)", 9),
        ("y = Hardmax<axis=2>(x)", 11),
        ("y = Clip<min=-0.5>(x)", 9),
        ("y = Pad<pads=[0,1,0,-1,0,0,2,1], value=1.5>(x)", 10),
        ("y = Slice<starts=[-3,1], ends=[100,-1], axes=[3,2]>(x)", 9),
        ("a, y = Split<axis=-1, split=[1,4]>(x)", 11),
        ("a = Unsqueeze<axes=[0,-1]>(x)\n y = Squeeze<axes=[0]>(a)", 11),
        ("y = ReduceSum<axes=[1,-1], keepdims=0>(x)", 11),
        ("y, i = TopK<k=2>(x)", 9),
        ("y, mask = Dropout<ratio=0.5>(x)", 9),
    ],
)
def test_old_spellings(node, opset):
    check(single(node, (2, 3, 4, 5), opset))


def test_slices_on_seeded_bounds():
    generator = np.random.default_rng(1)
    for _ in range(60):
        start, end = generator.choice([-(2**63), -9, -5, -2, 0, 1, 4, 9], 2).tolist()
        step = int(generator.choice([-3, -1, 1, 2]))
        text = "s = Slice(x, start, end, axis, step)\n y = Concat<axis=1>(x, s)"
        check(single(text, (2, 5, 3), start=[start], end=[end], axis=[-2], step=[step]))


def test_shape_arithmetic_is_exact_and_leaves_no_ops():
    text = """shape = Shape(x)
        big = Mul(shape, huge)
        odd = Add(big, one)
        back = Div(odd, huge)
        minus = Div(seven, two)
        none = Slice(back, zero, zero)
        rest = Mod(odd, two)
        tail = Slice(rest, zero, one)
        last = Gather(back, minus)
        sizes = Concat<axis=0>(none, last, tail, negative)
        y = Reshape(x, sizes)"""
    numbers = {"huge": [2**55], "one": [1], "two": [2], "seven": [-7], "zero": [0]}
    graph = check(single(text, (2, 3, 4), **numbers, negative=[-1]))
    assert op_names(graph) == ["Reshape"]
    assert graph.outputs[0].spec.array_shape == (2, 1, 12)


def test_an_nhwc_model_keeps_transposes_only_at_its_edges():
    text = """a = Transpose<perm=[0,3,1,2]>(x)
        b = Conv(a, w)
        c = Transpose<perm=[0,2,3,1]>(b)
        d = Add(c, bias)
        e = Relu(d)
        f = Pad(e, pads)
        g = Concat<axis=3>(f, f)
        h = Transpose<perm=[0,3,1,2]>(g)
        i = MaxPool<kernel_shape=[2,2]>(h)
        y = Transpose<perm=[0,2,3,1]>(i)"""
    model = single(text, (2, 5, 6, 3), w=noise(4, 3, 2, 2), bias=noise(4), pads=[0, 1, 0, 0] * 2)
    assert node_kinds(check(model))["PERMUTE"] == 2


@pytest.mark.parametrize(
    "backend", ["sim", pytest.param("driver", marks=[pytest.mark.emulator, pytest.mark.slow])]
)
def test_a_small_transformer(backend):
    text = """(int64[1,5] ids) => (y, int64[1,5] best) {
        e = Gather(table, ids)
        n = LayerNormalization(e, gamma, beta)
        p = MatMul(n, w)
        heads = Reshape(p, sizes)
        scores = Einsum<equation="bqhd,bkhd->bhqk">(heads, heads)
        weights = Softmax(scores)
        v = Transpose<perm=[0,2,1,3]>(heads)
        y = MatMul(weights, v)
        best = ArgMax<axis=-1, keepdims=0>(p) }"""
    weights = {"table": noise(11, 8), "gamma": noise(8), "beta": noise(8, seed=1)}
    model = parse(text, **weights, w=noise(8, 6) / 4, sizes=[0, 0, 2, -1])
    check(model, np.int64([[3, 0, -1, 10, 7]]), backend=backend)


@pytest.mark.parametrize(("op", "gates"), [("RNN", 1), ("GRU", 3), ("LSTM", 4)])
def test_bidirectional_layers_with_states(op, gates):
    extra = {"c": noise(2, 3, 4, seed=1), "p": noise(2, 12)} if op == "LSTM" else {}
    options = ", linear_before_reset=1" if op == "GRU" else ""
    node = f'{op}<direction="bidirectional", hidden_size=4{options}>'
    inputs = ", ".join(["x, w, r, b, , h", *extra])
    text = f"(float[5,3,2] x) => (y, last) {{ y, last = {node}({inputs}) }}"
    weights = {
        "w": noise(2, 4 * gates, 2),
        "r": noise(2, 4 * gates, 4) / 2,
        "b": noise(2, 8 * gates),
    }
    check(parse(text, **weights, h=noise(2, 3, 4), **extra))


def test_functions_and_constant_branches_are_unfolded():
    text = """(float[2,3] x) => (float[2,3] y) {
        size = Size(x)
        small = Less(size, ten)
        y = If(small) <
            then_branch = yes () => (float[2,3] a) { a = local.Leak<slope=0.25>(x) },
            else_branch = no () => (float[2,3] b) { b = Neg(x) }> }
        <domain: "local", opset_import: ["": 19]>
        Leak <slope> (input) => (output) { output = LeakyRelu<alpha: float = @slope>(input) }"""
    assert op_names(check(parse(text, ten=10))) == ["LeakyRelu"]


def test_max_roi_pool():
    rois = np.float32([[0, 0, 1, 6, 5], [1, 2, 0, 7, 3]])
    check(single("y = MaxRoiPool<pooled_shape=[2,3]>(x, rois)", (2, 3, 6, 8), rois=rois))


@pytest.mark.parametrize(
    ("equation", "shapes"),
    [
        ("ij", [(2, 3)]),
        ("ji", [(2, 3)]),
        ("ij->i", [(2, 3)]),
        ("i,i", [(4,), (4,)]),
        ("i,j->ji", [(2,), (3,)]),
        ("bij, bjk -> kbi", [(2, 3, 4), (2, 4, 5)]),
        ("...ij,...jk", [(2, 6, 3, 4), (2, 1, 4, 5)]),
        ("abc,cd,de->ae", [(2, 3, 4), (4, 5), (5, 6)]),
    ],
)
def test_einsum(equation, shapes):
    inputs = {f"x{index}": list(shape) for index, shape in enumerate(shapes)}
    declared = ", ".join(f"float{shape} {name}" for name, shape in inputs.items())
    check(parse(f'({declared}) => (y) {{ y = Einsum<equation="{equation}">({",".join(inputs)}) }}'))


@pytest.mark.parametrize(
    ("text", "constants"),
    [
        ("(float[2,100,1] x) => (float y) { y = STFT(x, s, w) }", {"s": 12, "w": noise(30)}),
        ("(float[1,64,2] x) => (float y) { y = STFT<onesided=0>(x, s, , n) }", {"s": 8, "n": 16}),
        ("(float[2,10,3,1] x) => (float y) { y = DFT<onesided=1>(x, n) }", {"n": 16}),
        ("(float[2,3,9,2] x) => (float y) { y = DFT<axis=2, inverse=1>(x, n) }", {"n": 6}),
        (
            "(float[2,12,12] x) => (float y) "
            "{ y = Col2Im<strides=[2,2], pads=[1,0,0,1], dilations=[1,2]>(x, size, block) }",
            {"size": [8, 8], "block": [2, 3]},
        ),
        (
            "(float[2,3,8,8] x) => (float y) "
            "{ y = RoiAlign<output_height=2, output_width=3, spatial_scale=0.5>(x, rois, at) }",
            {"rois": [[0, 0, 15, 9], [4, 4, 4.5, 5], [-6, 10, 8, 22.0]], "at": [0, 1, 1]},
        ),
    ],
)
def test_transforms_and_regions(text, constants, backend):
    model = parse(text, **constants)
    model.graph.output[0].type.tensor_type.ClearField("shape")
    check(model, backend=backend)


def test_infinities_are_told_from_large_numbers(backend):
    x = np.array([np.inf, -np.inf, np.nan, 3.4e38, -3.4e38, 0], np.float32)
    for attributes in ("", "<detect_negative=0>", "<detect_positive=0>"):
        check(
            parse(f"(float[6] x) => (bool[6] y) {{ y = IsInf{attributes}(x) }}"), x, backend=backend
        )
