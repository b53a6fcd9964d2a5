"""TFLite's C delegate interface, from `lite/core/c/common.h`. Later releases only add fields."""

from collections.abc import Sequence
from typing import Any

import cffi

ffi: Any = cffi.FFI()
ffi.cdef("""
typedef struct { int size; int data[]; } TfLiteIntArray;
typedef struct { int size; float data[]; } TfLiteFloatArray;
typedef struct { float scale; int32_t zero_point; } TfLiteQuantizationParams;
typedef struct { int type; void *params; } TfLiteQuantization;
typedef struct {
    TfLiteFloatArray *scale; TfLiteIntArray *zero_point; int32_t quantized_dimension;
} TfLiteAffineQuantization;
typedef struct {
    int format, dense_size; TfLiteIntArray *array_segments, *array_indices;
} TfLiteDimensionMetadata;
typedef struct {
    TfLiteIntArray *traversal_order, *block_map;
    TfLiteDimensionMetadata *dim_metadata; int dim_metadata_size;
} TfLiteSparsity;

typedef struct {
    int type; void *data; TfLiteIntArray *dims; TfLiteQuantizationParams params;
    int allocation_type; size_t bytes; void *allocation; const char *name;
    void *delegate; int buffer_handle; bool data_is_stale, is_variable;
    TfLiteQuantization quantization; TfLiteSparsity *sparsity; TfLiteIntArray *dims_signature;
} TfLiteTensor;
typedef struct {
    TfLiteIntArray *inputs, *outputs, *intermediates, *temporaries;
    void *user_data, *builtin_data, *custom_initial_data; int custom_initial_data_size;
    void *delegate; bool might_have_side_effect;
} TfLiteNode;

typedef struct TfLiteContext TfLiteContext;
typedef struct {
    void *(*init)(TfLiteContext *, void *, size_t);
    void (*free)(TfLiteContext *, void *);
    int (*prepare)(TfLiteContext *, TfLiteNode *);
    int (*invoke)(TfLiteContext *, TfLiteNode *);
    void *profiling_string; int32_t builtin_code; const char *custom_name; int version;
    void *registration_external, *async_kernel; uint64_t inplace_operator;
} TfLiteRegistration;
typedef struct TfLiteDelegate {
    void *data_;
    int (*Prepare)(TfLiteContext *, struct TfLiteDelegate *);
    void *CopyFromBufferHandle, *CopyToBufferHandle, *FreeBufferHandle;
    int64_t flags; void *opaque_delegate_builder;
} TfLiteDelegate;
typedef struct {
    TfLiteDelegate *delegate; TfLiteIntArray *nodes_to_replace, *input_tensors, *output_tensors;
} TfLiteDelegateParams;

/* Only its first fields: TFLite owns it. */
struct TfLiteContext {
    size_t tensors_size;
    int (*GetExecutionPlan)(TfLiteContext *, TfLiteIntArray **);
    TfLiteTensor *tensors;
    void *impl_;
    int (*ResizeTensor)(TfLiteContext *, TfLiteTensor *, TfLiteIntArray *);
    void (*ReportError)(TfLiteContext *, const char *, ...);
    void *AddTensors;
    int (*GetNodeAndRegistration)(TfLiteContext *, int, TfLiteNode **, TfLiteRegistration **);
    int (*ReplaceNodeSubsetsWithDelegateKernels)(
        TfLiteContext *, TfLiteRegistration, TfLiteIntArray *, TfLiteDelegate *);
};

void *malloc(size_t);
""")

OK, ERROR = 0, 1  # TfLiteStatus
MMAP_RO = 1  # TfLiteAllocationType
NO_QUANTIZATION, AFFINE_QUANTIZATION = 0, 1  # TfLiteQuantizationType
DENSE = 0  # TfLiteDimensionType
ALLOW_DYNAMIC_TENSORS = 1  # TfLiteDelegateFlags

TYPES = """
    NOTYPE FLOAT32 INT32 UINT8 INT64 STRING BOOL INT16 COMPLEX64 INT8 FLOAT16 FLOAT64 COMPLEX128
    UINT64 RESOURCE VARIANT UINT32 UINT16 INT4 BFLOAT16 INT2 UINT4 FLOAT8_E4M3FN FLOAT8_E5M2
""".split()  # noqa: SIM905
"""`TfLiteType`, under the schema's names. The schema numbers them differently."""

_malloc = ffi.new_allocator(ffi.dlopen(None).malloc, free=None)


def address_of(pointer: Any) -> int:
    return int(ffi.cast("uintptr_t", pointer))


def items(array: Any) -> tuple[Any, ...]:
    """The contents of a `TfLiteIntArray` or `TfLiteFloatArray`, which may be null."""
    return tuple(ffi.unpack(array.data, array.size)) if array else ()


def int_array(values: Sequence[int], *, for_tflite_to_free: bool = False) -> Any:
    allocate = _malloc if for_tflite_to_free else ffi.new
    return allocate("TfLiteIntArray *", [len(values), list(values)])


def text(pointer: Any) -> str:
    return str(ffi.string(pointer).decode(errors="replace")) if pointer else ""


def check(status: int, function: str) -> None:
    if status != OK:
        raise RuntimeError(f"TFLite's {function} failed with status {status}")
