"""The ops, under TIM-VX's names. Shapes, axes and per-axis lists are innermost first."""

from vx.ops._activation import (
    Celu,
    Clip,
    Dropout,
    Elu,
    Gelu,
    HardSigmoid,
    HardSwish,
    LeakyRelu,
    Linear,
    Mish,
    Prelu,
    Relu,
    Relu1,
    Relu6,
    Selu,
    Sigmoid,
    SoftRelu,
    SoftSign,
    Swish,
    Tanh,
)
from vx.ops._argmax_pool import MaxpoolGrad, MaxpoolWithArgmax, MaxpoolWithArgmax2, MaxUnpool2d
from vx.ops._blocks import (
    Batch2Space,
    DepthToSpace,
    Reorg,
    ShuffleChannel,
    Space2Batch,
    SpaceToDepth,
)
from vx.ops._conv import Conv1d, Conv2d, Conv3d
from vx.ops._convert import Cast, DataConvert
from vx.ops._deconv import DeConv1d, DeConv2d
from vx.ops._dense import FullyConnected, Matmul
from vx.ops._detection import DetectionPostProcess
from vx.ops._elementwise import Add, AddN, Div, FloorDiv, Maximum, Minimum, Mod, Multiply, Pow, Sub
from vx.ops._gather import EmbeddingLookup, Gather, GatherElements, GatherNd, HashtableLookup
from vx.ops._grouped_conv import GroupedConv1d, GroupedConv2d
from vx.ops._gru import GRUCell, UnidirectionalSequenceGRU
from vx.ops._join import Concat, Split, Stack, Unstack
from vx.ops._logic import (
    Equal,
    Greater,
    GreaterOrEqual,
    Less,
    LessOrEqual,
    LogicalAnd,
    LogicalNot,
    LogicalOr,
    NotEqual,
    Select,
)
from vx.ops._lstm import BidirectionalSequenceLstm, UnidirectionalSequenceLstm
from vx.ops._math import (
    Abs,
    ACosh,
    ATan,
    ATanh,
    Ceil,
    Cos,
    Erf,
    Exp,
    Floor,
    Log,
    Neg,
    Rcp,
    Round,
    Rsqrt,
    Sign,
    Sin,
    Sqrt,
    Square,
    Tan,
)
from vx.ops._nbg import NBG
from vx.ops._normalization import (
    LRN,
    BatchNorm,
    InstanceNormalization,
    L2Normalization,
    LayerNormalization,
    LocalResponseNormalization,
)
from vx.ops._one_hot import OneHot
from vx.ops._pad import Pad, PadGrad, PadV2
from vx.ops._pool import MaxPool3d, Pool1d, Pool2d
from vx.ops._reduce import (
    Moments,
    ReduceAll,
    ReduceAny,
    ReduceMax,
    ReduceMean,
    ReduceMin,
    ReduceProd,
    ReduceSum,
)
from vx.ops._repeat import Broadcast, FillConstant, SignalFrame, Tile
from vx.ops._resize import Resize, Resize1d
from vx.ops._rnn import (
    BidirectionalSequenceRnn,
    BidirectionalSequenceRnnExt,
    RNNCell,
    UnidirectionalSequenceRnn,
    UnidirectionalSequenceRnnExt,
)
from vx.ops._roi import ROI_Align, ROI_Pool, RoiAlign, RoiPool
from vx.ops._sample import GridSample, SpatialTransformer
from vx.ops._scan import ArgMax, ArgMin, CumSum, Topk
from vx.ops._scatter import ScatterND, ScatterND_ONNX_V16
from vx.ops._shape import Reshape, Squeeze, Transpose
from vx.ops._slice import Reverse, Slice, StridedSlice
from vx.ops._softmax import LogSoftmax, Softmax
from vx.ops._svdf import Svdf
from vx.ops._yolo import TinyYolov4Postprocess

__all__ = sorted(name for name in globals() if name[0].isupper())
