"""Small TFLite models that cover the import rules. They are written with LiteRT's schema, not with ours."""

import struct

import flatbuffers
import numpy as np
from ai_edge_litert import schema_py_generated as schema
from flatbuffers import flexbuffers

F32, I8, U8, I16, I32, I64, BOOL = np.float32, np.int8, np.uint8, np.int16, np.int32, np.int64, np.bool_
SAME, VALID = 0, 1
RELU, RELU6, TANH = 1, 3, 4
MODELS = {}


class Graph:
    """One subgraph. Tensors are their indices, and a quantized type is (dtype, scale, zero point)."""

    def __init__(self, parent=None):
        self.random = np.random.default_rng(0)
        self.model = parent.model if parent else schema.ModelT()
        if not parent:
            self.model.version, self.model.operatorCodes, self.model.subgraphs = 3, [], []
            self.model.buffers = [schema.BufferT()]
        self.index, self.graph = len(self.model.subgraphs), schema.SubGraphT()
        self.graph.tensors, self.graph.inputs, self.graph.outputs, self.graph.operators = [], [], [], []
        self.model.subgraphs.append(self.graph)

    def tensor(self, kind, shape=(), axis=0, variable=False):
        dtype, *levels = kind if isinstance(kind, tuple) else (kind,)
        tensor = schema.TensorT()
        tensor.name, tensor.shape, tensor.isVariable = f"t{len(self.graph.tensors)}", list(shape), variable
        tensor.type = getattr(schema.TensorType, dtype if isinstance(dtype, str) else np.dtype(dtype).name.upper())
        if levels:
            tensor.quantization = schema.QuantizationParametersT()
            tensor.quantization.scale, tensor.quantization.quantizedDimension = np.atleast_1d(levels[0]).tolist(), axis
            tensor.quantization.zeroPoint = [levels[1]] * np.size(levels[0])
        self.graph.tensors.append(tensor)
        return len(self.graph.tensors) - 1

    def input(self, shape, kind=F32):
        self.graph.inputs.append(self.tensor(kind, shape))
        return self.graph.inputs[-1]

    def constant(self, values, kind=I32, axis=0):
        values = np.asarray(values, kind[0] if isinstance(kind, tuple) else kind)
        index = self.tensor(kind, values.shape, axis)
        self.graph.tensors[index].buffer = len(self.model.buffers)
        self.model.buffers.append(schema.BufferT())
        self.model.buffers[-1].data = np.frombuffer(values.tobytes(), U8)
        return index

    def noise(self, *shape):
        return self.constant(self.random.normal(0, 0.5, shape), F32)

    def levels(self, shape, kind, axis=0, bound=127):
        lowest, highest = (0, 255) if kind[0] == U8 else (-bound, bound)
        return self.constant(self.random.integers(lowest, highest, shape, endpoint=True), kind, axis)

    def op(self, name, inputs, kinds=F32, options=None, /, *, custom=None, shape=(), keep=True, **fields):
        """Its results are outputs of the graph too, unless `keep` is false. `kinds` is a list if there are several."""
        code, op = schema.OperatorCodeT(), schema.OperatorT()
        code.builtinCode = getattr(schema.BuiltinOperator, name, schema.BuiltinOperator.CUSTOM)
        code.deprecatedBuiltinCode, code.version = min(code.builtinCode, 127), 2 if name == "BROADCAST_TO" else 1
        if custom is not None:
            code.customCode, op.customOptions = name, list(custom)
        op.opcodeIndex, op.inputs = len(self.model.operatorCodes), inputs
        op.outputs = [self.tensor(kind, shape) for kind in (kinds if isinstance(kinds, list) else [kinds])]
        if options:
            op.builtinOptionsType = getattr(schema.BuiltinOptions, f"{options}Options")
            op.builtinOptions = getattr(schema, f"{options}OptionsT")(**fields)
        self.model.operatorCodes.append(code)
        self.graph.operators.append(op)
        self.graph.outputs += op.outputs if keep else []
        return op.outputs if isinstance(kinds, list) else op.outputs[0]

    def file(self):
        builder = flatbuffers.Builder()
        builder.Finish(self.model.Pack(builder), b"TFL3")
        return bytes(builder.Output())


def model(build):
    def file():
        graph = Graph()
        build(graph)
        return graph.file()

    MODELS[build.__name__] = file


@model
def functions(g):
    x, y = g.input([2, 3, 4]), g.input([3, 1])
    positive = g.op("EXP", [x])
    for name in ("ABS", "CEIL", "COS", "ELU", "FLOOR", "HARD_SWISH", "LOGISTIC", "NEG", "RELU", "RELU6", "RELU_0_TO_1"):
        g.op(name, [x])
    for name in ("RELU_N1_TO_1", "ROUND", "SIGN", "SIN", "SQUARE", "TANH", "ZEROS_LIKE", "LOG_SOFTMAX"):
        g.op(name, [x])
    for name in ("LOG", "SQRT", "RSQRT"):
        g.op(name, [positive])
    for name in ("MAXIMUM", "MINIMUM", "SQUARED_DIFFERENCE", "FLOOR_DIV", "FLOOR_MOD", "PRELU"):
        g.op(name, [x, y])
    for name in ("Add", "Sub", "Mul", "Div"):
        g.op(name.upper(), [x, y], F32, name, fusedActivationFunction=RELU6)
    tests = [g.op(name, [x, y], BOOL) for name in ("LESS", "GREATER", "LESS_EQUAL", "GREATER_EQUAL", "NOT_EQUAL")]
    g.op("LOGICAL_OR", [g.op("LOGICAL_AND", tests[:2], BOOL), g.op("LOGICAL_NOT", tests[2:3], BOOL)], BOOL)
    g.op("SELECT_V2", [tests[0], x, y])
    g.op("SELECT", [g.constant([1, 0], BOOL), x, positive])
    g.op("POW", [positive, y])
    g.op("ATAN2", [x, g.op("SIN", [positive])])
    g.op("ADD_N", [x, positive, x])
    g.op("GELU", [x], F32, "Gelu", approximate=True)
    g.op("LEAKY_RELU", [x], F32, "LeakyRelu", alpha=0.3)
    g.op("SOFTMAX", [x], F32, "Softmax", beta=0.5)
    g.op("L2_NORMALIZATION", [x], F32, "L2Norm")
    g.op("FAKE_QUANT", [x], F32, "FakeQuant", min=-1.1, max=0.9, numBits=4)
    whole = g.op("CAST", [g.op("MUL", [x, g.constant(9, F32)], F32, "Mul")], I32)
    for name in ("FLOOR_DIV", "FLOOR_MOD"):
        g.op(name, [whole, g.constant([3, -3, 2, -5])], I32)


@model
def shapes(g):
    x, c = g.input([2, 4, 6, 4]), g.constant
    g.op("RESHAPE", [x, c([-1, 8])])
    g.op("RESHAPE", [x], F32, "Reshape", newShape=[8, -1])
    g.op("SQUEEZE", [g.op("EXPAND_DIMS", [x, c(-2)])], F32, "Squeeze", squeezeDims=[-2])
    g.op("TRANSPOSE", [x, c([3, 0, 2, 1])])
    g.op("TILE", [x, c([2, 1, 1, 3])])
    g.op("SPACE_TO_DEPTH", [x], F32, "SpaceToDepth", blockSize=2)
    g.op("DEPTH_TO_SPACE", [x], F32, "DepthToSpace", blockSize=2)
    batched = g.op("SPACE_TO_BATCH_ND", [x, c([3, 2]), c([[1, 1], [0, 2]])])
    g.op("BATCH_TO_SPACE_ND", [batched, c([3, 2]), c([[0, 1], [2, 1]])])
    line = g.op("SPACE_TO_BATCH_ND", [g.op("RESHAPE", [x, c([2, 24, 4])]), c([5]), c([[1, 0]])])
    g.op("BATCH_TO_SPACE_ND", [line, c([5]), c([[2, 0]])])
    shape = g.op("SHAPE", [x], I32, "Shape", outType=schema.TensorType.INT32)
    g.op("FILL", [shape, c(2.5, F32)])
    g.op("BROADCAST_TO", [g.input([6, 1]), shape])
    g.op("RANGE", [c(9), g.op("RANK", [x], I32), c(-2)], I32)
    g.op("CONCATENATION", [x, x], F32, "Concatenation", axis=-2)
    g.op("PACK", [x, g.op("NEG", [x])], F32, "Pack", valuesCount=2, axis=-1)
    g.op("UNPACK", [x], [F32] * 4, "Unpack", num=4, axis=1)
    g.op("SPLIT", [c(2), x], [F32] * 3, "Split", numSplits=3)
    g.op("SPLIT_V", [x, c([1, -1, 2]), c(-2)], [F32] * 3, "SplitV", numSplits=3)
    g.op("PAD", [x, c([[0, 0], [1, 2], [0, 1], [2, 0]])])
    g.op("PADV2", [x, c([[1, 0], [1, 2], [0, 1], [0, 0]]), c(7, F32)])
    for mode in (0, 1):
        g.op("MIRROR_PAD", [x, c([[0, 0], [3, 1], [0, 2], [0, 0]])], F32, "MirrorPad", mode=mode)
    g.op("REVERSE_V2", [x, c([2])])


@model
def indexing(g):
    x, c = g.input([2, 4, 6, 3]), g.constant
    picks = g.op("ARG_MAX", [x, c(-1)], I32, "ArgMax", outputType=schema.TensorType.INT32)
    g.op("ARG_MIN", [x, c([1])], I64, "ArgMin", outputType=schema.TensorType.INT64)
    g.op("SLICE", [x, c([1, 0, 2, 0]), c([1, -1, 3, 2])])
    start = g.op("RESHAPE", [g.op("SLICE", [picks, c([0, 0, 0]), c([1, 1, 4])], I32), c([4])], I32)
    start = g.op("MINIMUM", [start, c([0, 2, 2, 1])], I32)
    g.op("SLICE", [x, start, c([2, 2, 3, 1])])
    g.op("DYNAMIC_UPDATE_SLICE", [x, g.noise(2, 3, 1, 2), start])
    for begin, end, strides, masks in [
        ([0, 3, -1, 0], [2, 0, -9, 9], [1, -2, -1, 2], {}),
        ([1, 1, 1, -1], [0, 0, 0, 0], [1, -1, 2, 1], {"beginMask": 2, "endMask": 7, "shrinkAxisMask": 8}),
        ([0, 0, 1], [0, 0, 3], [1, 1, 1], {"newAxisMask": 1, "ellipsisMask": 2}),
        ([1, 2], [2, 4], [1, 1], {"shrinkAxisMask": 1}),
    ]:
        g.op("STRIDED_SLICE", [x, c(begin), c(end), c(strides)], F32, "StridedSlice", **masks)
    g.op("GATHER", [x, c([[2, 0], [1, 1]])], F32, "Gather", axis=-2)
    g.op("GATHER", [x, picks], F32, "Gather", axis=2, batchDims=1)
    g.op("GATHER_ND", [x, c([[1, 3], [0, 2]])])
    g.op("EMBEDDING_LOOKUP", [start, g.noise(3, 5)])
    g.op("ONE_HOT", [picks, c(3), c(2, F32), c(-1, F32)], F32, "OneHot", axis=1)
    g.op("SCATTER_ND", [c([[3], [3]]), x, c([5, 4, 6, 3])])
    g.op("TOPK_V2", [x, c(2)], [F32, I32])
    g.op("CUMSUM", [x, c(2)], F32, "Cumsum", exclusive=True, reverse=True)
    for name in ("SUM", "MEAN", "REDUCE_MAX", "REDUCE_MIN", "REDUCE_PROD"):
        g.op(name, [x, c([0, -2, 2])], F32, "Reducer", keepDims=name == "SUM")
    for name in ("REDUCE_ANY", "REDUCE_ALL"):
        g.op(name, [g.op("LESS", [x, c(0, F32)], BOOL), c([3])], BOOL, "Reducer")


@model
def layers(g):
    x, c, noise = g.input([2, 7, 6, 4]), g.constant, g.noise
    for padding in (SAME, VALID):
        window = {"padding": padding, "strideH": 2, "strideW": 1}
        g.op("CONV_2D", [x, noise(5, 2, 3, 4), noise(5)], F32, "Conv2D", **window, dilationWFactor=2)
        g.op("CONV_2D", [x, noise(6, 3, 2, 2), noise(6)], F32, "Conv2D", **window, fusedActivationFunction=RELU)
        g.op("DEPTHWISE_CONV_2D", [x, noise(1, 3, 2, 8), noise(8)], F32, "DepthwiseConv2D", **window, depthMultiplier=2)
        for name in ("MAX_POOL_2D", "AVERAGE_POOL_2D", "L2_POOL_2D"):
            g.op(name, [x], F32, "Pool2D", **window, filterHeight=3, filterWidth=2)
        size = [2, 14, 6, 3] if padding == SAME else [2, 16, 7, 3]
        g.op("TRANSPOSE_CONV", [c(size), noise(3, 3, 2, 4), x, noise(3)], F32, "TransposeConv", **window)
        volume = g.op("RESHAPE", [x, c([1, 4, 7, 6, 2])])
        g.op("CONV_3D", [volume, noise(2, 3, 2, 2, 3), noise(3)], F32, "Conv3D", **window, strideD=2)
    g.op("FULLY_CONNECTED", [x, noise(3, 24), -1], F32, "FullyConnected")
    g.op("FULLY_CONNECTED", [x, g.input([3, 4]), noise(3)], F32, "FullyConnected", keepNumDims=True)
    g.op("BATCH_MATMUL", [x, x], F32, "BatchMatMul", adjX=True)
    g.op("BATCH_MATMUL", [x, noise(1, 5, 4)], F32, "BatchMatMul", adjY=True)
    g.op("BATCH_MATMUL", [x, noise(4, 5)], F32, "BatchMatMul")
    g.op("PRELU", [x, noise(1, 1, 4)])
    g.op("LOCAL_RESPONSE_NORMALIZATION", [x], F32, "LocalResponseNormalization", radius=1, bias=2, alpha=0.3, beta=0.7)
    for size in ([21, 4], [1, 13]):
        for mode in ({}, {"alignCorners": True}, {"halfPixelCenters": True}):
            g.op("RESIZE_BILINEAR", [x, c(size)], F32, "ResizeBilinear", **mode)
            g.op("RESIZE_NEAREST_NEIGHBOR", [x, c(size)], F32, "ResizeNearestNeighbor", **mode)


@model
def spectra(g):
    x, c = g.input([3, 3, 12]), g.constant
    for lengths in ([1, 16], [4, 8]):
        bins = g.op("RFFT2D", [x, c(lengths)], np.complex64, keep=False)
        flat = g.op("RESHAPE", [bins, c([3, -1])], np.complex64, keep=False)
        for name in ("COMPLEX_ABS", "REAL", "IMAG"):
            g.op(name, [flat])


@model
def narrow_weights(g):
    x = g.input([1, 4, 4, 8])
    halves = g.op("DEQUANTIZE", [g.constant(g.random.normal(size=(3, 2, 2, 8)), np.float16)], keep=False)
    g.op("CONV_2D", [x, halves, g.noise(3)], F32, "Conv2D", strideH=1, strideW=1)
    rounded = g.op("DEQUANTIZE", [g.levels([2, 8], (I8, [0.01, 0.02], 0))], keep=False)
    g.op("FULLY_CONNECTED", [x, rounded, -1], F32, "FullyConnected")
    # Declared uint8, as in the first dynamic-range models, and yet signed. LiteRT rounds signs without loss.
    signs = g.op("SIGN", [x])
    g.op("FULLY_CONNECTED", [signs, g.levels([3, 8], (U8, 0.01, 0)), -1], F32, "FullyConnected")
    # Three blocks of 1 x 4 in a matrix of 3 x 8, whose second row is empty.
    sparse = g.noise(3, 4)
    tensor = g.graph.tensors[sparse]
    levels = [schema.DimensionMetadataT(denseSize=size) for size in (3, 0, 4)]
    levels[1].format = schema.DimensionType.SPARSE_CSR
    levels[1].arraySegmentsType, levels[1].arraySegments = 1, schema.Int32VectorT([0, 1, 1, 3])
    levels[1].arrayIndicesType, levels[1].arrayIndices = 3, schema.Uint8VectorT([1, 0, 1])
    tensor.shape, tensor.sparsity = [3, 8], schema.SparsityParametersT([0, 1, 2], [1], levels)
    g.op("FULLY_CONNECTED", [x, g.op("DENSIFY", [sparse], keep=False), -1], F32, "FullyConnected")


def quantized_layers(g, dtype, scale, zero_point, weights, bias):
    """Each reads the input, so that no rounding error can grow."""
    own, wide = (dtype, scale, zero_point), (dtype, 4 * scale, zero_point)
    x, window = g.input([1, 6, 6, 4], own), {"strideH": 1, "strideW": 2}

    def operands(shape, axis=0):
        kind = weights(shape[axis])
        return [g.levels(shape, kind, axis), g.levels([shape[axis]], (bias, kind[1] * scale, 0), bound=9000)]

    padded = g.op("PAD", [x, g.constant([[0, 0], [1, 0], [2, 1], [0, 0]])], own, keep=False)
    g.op("CONV_2D", [padded, *operands([3, 3, 3, 4])], wide, "Conv2D", **window, fusedActivationFunction=RELU6)
    g.op("DEPTHWISE_CONV_2D", [x, *operands([1, 3, 3, 4], 3)], wide, "DepthwiseConv2D", **window, depthMultiplier=1)
    g.op("FULLY_CONNECTED", [x, *operands([5, 12])], wide, "FullyConnected")
    g.op("AVERAGE_POOL_2D", [x], own, "Pool2D", **window, filterHeight=3, filterWidth=3)
    g.op("MUL", [x, g.levels([4], (dtype, scale, zero_point))], wide, "Mul")
    g.op("MEAN", [x, g.constant([1, 2])], own, "Reducer")
    g.op("DEQUANTIZE", [x])


@model
def int8(g):
    quantized_layers(g, I8, 0.02, -7, lambda count: (I8, 0.004 * np.linspace(1, 2, count), 0), I32)
    g.op("QUANTIZE", [g.graph.inputs[0]], (U8, 0.03, 100))
    g.op("CAST", [g.graph.inputs[0]], I32)


@model
def uint8(g):
    quantized_layers(g, U8, 0.02, 120, lambda count: (U8, 0.004, 150), I32)


@model
def int16_activations(g):
    x = g.op("QUANTIZE", [g.input([1, 4, 4, 3])], (I16, 2e-5, 0), keep=False)
    scales = np.array([0.01, 0.02])
    operands = [x, g.levels([2, 3, 3, 3], (I8, scales, 0)), g.constant([900000, -70000], (I64, scales * 2e-5, 0))]
    g.op("DEQUANTIZE", [g.op("CONV_2D", operands, (I16, 1e-4, 0), "Conv2D", strideH=1, strideW=1, keep=False)])


def lstm_weights(g, inputs, width, *, coupled=False, peepholes=False, projection=0):
    def gates(*shape, count=4):
        return [-1 if coupled else g.noise(*shape)] + [g.noise(*shape) for _ in range(count - 1)]

    return [
        *gates(width, inputs),
        *gates(width, projection or width),
        *(gates(width, count=3) if peepholes else [-1] * 3),
        *gates(width),
        *([g.noise(projection, width), g.noise(projection)] if projection else [-1, -1]),
    ]


@model
def recurrent(g):
    x, step = g.input([2, 5, 3]), g.input([2, 3])

    def states(batch, *widths):
        return [g.tensor(F32, [batch, width], variable=True) for width in widths]

    name, options = "UNIDIRECTIONAL_SEQUENCE_LSTM", "UnidirectionalSequenceLSTM"
    tanh = {"fusedActivationFunction": TANH}
    g.op(name, [x, *lstm_weights(g, 3, 4), *states(2, 4, 4)], F32, options, **tanh, cellClip=0.3)
    weights = lstm_weights(g, 3, 4, coupled=True, peepholes=True, projection=2)
    g.op(name, [x, *weights, *states(5, 2, 4)], F32, options, **tanh, projClip=0.4, timeMajor=True)
    weights, gains = lstm_weights(g, 3, 4, peepholes=True), [g.noise(4) for _ in range(4)]
    g.op("LSTM", [step, *weights, *states(2, 4, 4), *gains], F32, "LSTM", **tanh)
    # With the batch first and the outputs merged, LiteRT's own results vary from run to run.
    name, options = "BIDIRECTIONAL_SEQUENCE_LSTM", "BidirectionalSequenceLSTM"
    both = [x, *lstm_weights(g, 3, 4), *lstm_weights(g, 3, 4)]
    g.op(name, [*both, *states(5, 4, 4, 4, 4), *[-1] * 9], F32, options, **tanh, mergeOutputs=True, timeMajor=True)
    g.op(name, [*both, *states(2, 4, 4, 4, 4), *[-1] * 9], [F32, F32], options, **tanh, timeMajor=False)
    simple = [g.noise(4, 3), g.noise(4, 4), g.noise(4)]
    g.op("UNIDIRECTIONAL_SEQUENCE_RNN", [x, *simple, *states(2, 4)], F32, "SequenceRNN", **tanh)
    g.op("RNN", [step, *simple, *states(2, 4)], F32, "RNN", fusedActivationFunction=RELU)
    g.op("SVDF", [step, g.noise(6, 3), g.noise(6, 4), g.noise(3), *states(2, 24)], F32, "SVDF", rank=2)


@model
def control_flow(g):
    x = g.input([3])
    condition, body, negate, square = Graph(g), Graph(g), Graph(g), Graph(g)
    condition.op("LESS", [condition.input([], I32), condition.constant(3)], BOOL)
    condition.input([3])
    body.op("ADD", [body.input([], I32), body.constant(1)], I32, "Add")
    body.op("SIN", [body.input([3])])
    g.op("WHILE", [g.constant(0), x], [I32, F32], "While", condSubgraphIndex=1, bodySubgraphIndex=2)
    negate.op("NEG", [negate.input([3])])
    square.op("SQUARE", [square.input([3])])
    total = g.op("SUM", [x, g.constant([0])], F32, "Reducer")
    for name in ("LESS", "GREATER"):
        test = g.op(name, [total, g.constant([0], F32)], BOOL)
        g.op("IF", [test, x], F32, "If", thenSubgraphIndex=negate.index, elseSubgraphIndex=square.index)


@model
def loop_that_ends_by_its_data(g):
    condition, body = Graph(g), Graph(g)
    largest = condition.op("REDUCE_MAX", [condition.input([3]), condition.constant([0])], F32, "Reducer", keep=False)
    condition.op("LESS", [largest, condition.constant(50, F32)], BOOL)
    body.op("ADD", [body.op("ABS", [body.input([3])], keep=False), body.constant(0.75, F32)], F32, "Add")
    g.op("WHILE", [g.input([3])], F32, "While", condSubgraphIndex=1, bodySubgraphIndex=2)


@model
def detection(g):
    offsets, scores = g.input([1, 30, 4]), g.op("LOGISTIC", [g.input([1, 30, 4])])
    anchors = g.constant(np.hstack([g.random.uniform(0.3, 0.7, (30, 2)), np.full((30, 2), 0.4)]), F32)
    options = {"max_detections": 6, "max_classes_per_detection": 1, "num_classes": 3, "nms_iou_threshold": 0.4}
    options |= {"y_scale": 10.0, "x_scale": 8.0, "h_scale": 5.0, "w_scale": 4.0, "nms_score_threshold": 0.3}
    for more in (
        {},
        {"max_classes_per_detection": 2, "num_classes": 4},
        {"use_regular_nms": True, "detections_per_class": 3},
        {"use_regular_nms": True, "nms_score_threshold": 0.9},
    ):
        custom = flexbuffers.Dumps(options | more)
        g.op("TFLite_Detection_PostProcess", [offsets, scores, anchors], [F32] * 4, custom=custom)
    lists = [g.input([9, 4]), g.input([9]), g.constant(12), g.constant(0.1, F32), g.constant(-0.5, F32)]
    g.op("NON_MAX_SUPPRESSION_V4", lists, [I32, I32])
    g.op("NON_MAX_SUPPRESSION_V5", [*lists, g.constant(0, F32)], [I32, F32, I32])


@model
def mediapipe(g):
    operands = [g.input([1, 4, 6, 3]), g.noise(2, 2, 2, 3), g.noise(2)]
    g.op("Convolution2DTransposeBias", operands, custom=struct.pack("<5i", 1, 2, 2, 0, 0), shape=[1, 8, 12, 2])
