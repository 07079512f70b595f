"""Kernels against NumPy, and tensors from files."""

import gzip
import itertools

import numpy as np
import pytest

DTYPES = ["float32", "float64", "float16", "int8", "uint8", "int32", "int64"]


@pytest.fixture
def compute(jobrun):
    """Evaluates Lua expressions over named arrays, and compares each with what is expected."""

    def run(arrays, expected, tolerance=0.0, env=None):
        lines = []
        for name, array in arrays.items():
            jobrun.write(name, array.tobytes())
            shape = ", ".join(map(str, array.shape))
            lines.append(
                f'local {name} = tensor.from_bytes(io.open("{name}"):read "a", "{array.dtype}", ctx.device):view {{ {shape} }}'
            )
        for index, expression in enumerate(expected):
            lines.append(f'do local t = {expression}; io.open("out{index}", "w"):write(t:tobytes()):close()')
            lines.append('print(t:dtype(), table.concat(t:shape(), ",")) end')
        described = jobrun(jobrun.job("\n".join(lines)), env=env).out.splitlines()
        for index, (expression, array) in enumerate(expected.items()):
            assert described[index] == f"{array.dtype}\t{','.join(map(str, array.shape))}", expression
            actual = np.fromfile(jobrun.folder / f"out{index}", array.dtype).reshape(array.shape)
            if tolerance:
                np.testing.assert_allclose(actual, array, rtol=tolerance, atol=tolerance, err_msg=expression)
            else:
                np.testing.assert_array_equal(actual, array, err_msg=expression)

    return run


def random(shape, dtype, seed=0):
    values = np.random.default_rng(seed).uniform(1 if dtype == "uint8" else -100, 100, shape)
    return values.astype(dtype)


@pytest.mark.parametrize("instructions", ["", "avx2", "baseline"])
@pytest.mark.parametrize("dtype", DTYPES)
def test_element_wise_operations_and_conversions(compute, dtype, instructions):
    a, b, row, column = (
        random(shape, dtype, seed) for seed, shape in enumerate([(3, 5, 37), (3, 5, 37), (37,), (5, 1)])
    )
    expected = {
        "a:add(b)": a + b,
        "a:sub(row)": a - row,
        "a:mul(column)": a * column,
        "a:clone():add_(3)": a + np.array(3, dtype),
        "a:minimum(b)": np.minimum(a, b),
        "a:maximum(0)": np.maximum(a, np.array(0, dtype)),
        "a:eq(a:maximum(b))": (a >= b).astype(dtype),
        "a:where_positive(b)": np.where(b > 0, a, 0).astype(dtype),
        "a:rows(2, 2):view { -1 }": a[1:].reshape(-1),
        'a:gather_rows(tensor.from({ 2, 0, 2 }, "int64", ctx.device))': a[[2, 0, 2]],
        "a:max(2)": a.max(1),
        "a:min(3)": a.min(2),
        "a:argmax(3)": a.argmax(2),
        **{f'a:maximum(0):to "{other}"': np.maximum(a, 0).astype(other) for other in DTYPES},
    }
    expected.update({"a:div(b)": a / b} if "float" in dtype else {"a:sum(1)": a.sum(0, "int64")})
    compute(dict(a=a, b=b, row=row, column=column), expected, env={"JOBRUN_SIMD": instructions})


def test_half_precision_rounds_to_nearest_even(compute):
    halves = np.arange(65536, dtype="uint16").view("float16")
    bits = np.random.default_rng(1).integers(0, 2**32, 200_000, dtype="uint32")
    bits[::2] &= 0xFFFFF000
    singles = bits.view("float32")[np.isfinite(bits.view("float32"))]
    bits = singles.view("uint32")
    brain = ((bits + 0x7FFF + (bits >> 16 & 1)) & 0xFFFF0000).astype("uint32").view("float32")
    with np.errstate(all="ignore"):
        expected = {
            'h:to "float32"': halves.astype("float32"),
            's:to "float16"': singles.astype("float16"),
            's:to("bfloat16"):to "float32"': brain,
        }
    compute(dict(h=halves, s=singles), expected)


@pytest.mark.parametrize("dtype, tolerance", [("float32", 2e-5), ("float64", 1e-12)])
def test_training_kernels(compute, dtype, tolerance):
    a, b, batch = (random(shape, dtype, seed) / 50 for seed, shape in enumerate([(7, 5), (5, 9), (4, 5, 9)]))
    labels = np.array([0, 4, 2, 2, 1, 3, 4])
    softmax = np.exp(a) / np.exp(a).sum(1, keepdims=True)
    moment, square = 0.9 * a + 0.1 * softmax, 0.99 * abs(a) + 0.01 * softmax**2
    settings = "{ lr = 0.1, beta1 = 0.9, beta2 = 0.99, eps = 1e-8, weight_decay = 0.2, step = 3 }"
    expected = {
        "a:exp()": np.exp(a),
        "a:abs():log()": np.log(abs(a)),
        "a:abs():sqrt_()": np.sqrt(abs(a)),
        "a:tanh()": np.tanh(a),
        "batch:sum(2)": batch.sum(1),
        "tensor.from({ a:sum(), a:mean() }, a:dtype())": np.array([a.sum(), a.mean()]),
        "tensor.matmul(a, b)": a @ b,
        "tensor.matmul(b, a, { transpose_a = true, transpose_b = true })": b.T @ a.T,
        "tensor.matmul(a, batch)": a @ batch,
        "tensor.matmul(batch, batch, { transpose_b = true, accumulate = true, out = a:clone():rows(1, 5) })": a[:5]
        + (batch @ batch.transpose(0, 2, 1)).sum(0),
        "tensor.from({ (tensor.cross_entropy(a, labels)) }, a:dtype())": -np.log(softmax[range(7), labels]).mean(
            keepdims=True
        ),
        "select(2, tensor.cross_entropy(a, labels))": (softmax - np.eye(5, dtype=dtype)[labels]) / 7,
        f"tensor.adamw_(a:clone(), grad, a:clone(), a:abs(), {settings})": a * 0.98
        - 0.1 / (1 - 0.9**3) * moment / (np.sqrt(square / (1 - 0.99**3)) + 1e-8),
    }
    compute(dict(a=a, b=b, batch=batch, labels=labels, grad=softmax), expected, tolerance)


@pytest.mark.parametrize(
    "kernel, stride, padding", [((3, 3), (1, 1), (0, 0)), ((4, 2), (3, 1), (2, 0)), ((1, 9), (5, 4), (3, 1))]
)
def test_unfold_and_fold(compute, kernel, stride, padding):
    images = random((2, 3, 6, 7), "int8").astype("float32")
    padded = np.pad(images, [(0, 0), (0, 0), (padding[0],) * 2, (padding[1],) * 2])
    patches, folded = [], np.zeros_like(padded)
    for y, x in itertools.product(
        *(range(0, padded.shape[2 + side] - kernel[side] + 1, stride[side]) for side in range(2))
    ):
        window = np.s_[:, :, y : y + kernel[0], x : x + kernel[1]]
        patches.append(padded[window].reshape(2, -1))
        folded[window] += padded[window]
    options = "kernel_size = {{ {}, {} }}, stride = {{ {}, {} }}, padding = {{ {}, {} }}".format(
        *kernel, *stride, *padding
    )
    unfold = f"tensor.unfold(images, {{ {options} }})"
    expected = {
        unfold: np.stack(patches, 2),
        f"tensor.fold({unfold}, {{ output_size = {{ 6, 7 }}, {options} }})": folded[
            :, :, padding[0] : padding[0] + 6, padding[1] : padding[1] + 7
        ],
    }
    compute(dict(images=images), expected)


def test_random_fills_are_seeded_and_have_their_moments(jobrun):
    job = jobrun.job("""
        local t = tensor.zeros({ 200000 }, "float64", ctx.device)
        assert(t:uniform_(1):tobytes() == t:uniform_(1):tobytes() and t:uniform_(1):tobytes() ~= t:uniform_(2):tobytes())
        print(t:uniform_(1, 2, 4):mean(), t:min(), t:max(), t:normal_(1, 5, 2):mean(), t:sub_(5):mul_(t):mean())
    """)
    assert [float(word) for word in jobrun(job).out.split()] == pytest.approx([3, 2, 4, 5, 4], abs=0.04)


def test_gzip_files_are_read_whole_or_refused(jobrun):
    content = bytes(range(256)) * 3000
    jobrun.write("two.gz", gzip.compress(content) + gzip.compress(b"end"))
    jobrun.write("cut.gz", gzip.compress(content)[:-20])
    job = jobrun.job('local t = tensor.from_gzip "two.gz"; print(t:numel(), t:sum()); print(tensor.from_gzip "cut.gz")')
    whole, cut = jobrun(job).out.splitlines()
    assert whole == f"{len(content) + 3}\t{sum(content + b'end')}"
    assert cut.startswith("nil\tcannot read cut.gz")


def test_a_missing_blas_says_what_to_install(jobrun):
    job = jobrun.job("local t = tensor.ones { 2, 2 }; tensor.matmul(t, t)")
    assert "install it" in jobrun(job, env={"JOBRUN_BLAS": "absent.so"}, status=1).err
