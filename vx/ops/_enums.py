"""The choices that ops take. A value is ovxlib's enumerator, where there is one."""

from vx._core.types import Choice


class PadMode(Choice):
    CONSTANT = "VSI_NN_PAD_MODE_CONSTANT"
    EDGE = "VSI_NN_PAD_MODE_REPLICATE"
    SYMMETRIC = "VSI_NN_PAD_MODE_SYMMETRIC"
    REFLECT = "VSI_NN_PAD_MODE_REFLECT"


class PadType(Choice):
    """AUTO and NONE take the op's explicit `pad`. SAME puts an odd remainder at the end."""

    NONE = "none"
    AUTO = "auto"
    VALID = "valid"
    SAME = "same"


class PoolType(Choice):
    """AVG counts padding among a window's values, and AVG_ANDROID does not."""

    MAX = "VX_NN_POOLING_MAX"
    AVG = "VX_NN_POOLING_AVG"
    L2 = "VX_NN_POOLING_L2"
    AVG_ANDROID = "VX_NN_POOLING_AVG_ANDROID"


class RoundType(Choice):
    CEILING = "VSI_NN_ROUND_CEIL"
    FLOOR = "VSI_NN_ROUND_FLOOR"


class ResizeType(Choice):
    NEAREST_NEIGHBOR = "VSI_NN_INTERPOLATION_NEAREST_NEIGHBOR"
    BILINEAR = "VSI_NN_INTERPOLATION_BILINEAR"
    AREA = "VSI_NN_INTERPOLATION_AREA"


class ActivationType(Choice):
    NONE = "VSI_NN_ACT_NONE"
    RELU = "VSI_NN_ACT_RELU"
    RELU1 = "VSI_NN_ACT_RELU1"
    RELU6 = "VSI_NN_ACT_RELU6"
    TANH = "VSI_NN_ACT_TANH"
    SIGMOID = "VSI_NN_ACT_SIGMOID"
    HARDSIGMOID = "VSI_NN_ACT_HARD_SIGMOID"


class ReductionType(Choice):
    NONE = "VSI_NN_REDUCTION_TYPE_NONE"
    ADD = "VSI_NN_REDUCTION_TYPE_ADD"
    MUL = "VSI_NN_REDUCTION_TYPE_MUL"
    MAX = "VSI_NN_REDUCTION_TYPE_MAX"
    MIN = "VSI_NN_REDUCTION_TYPE_MIN"


class DepthToSpaceMode(Choice):
    DCR = "VSI_NN_DEPTH2SPACE_DCR"
    CRD = "VSI_NN_DEPTH2SPACE_CRD"
