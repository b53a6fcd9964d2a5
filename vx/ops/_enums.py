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
