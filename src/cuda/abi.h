/* The part of NVIDIA's libraries that jobrun calls, so that it builds without their headers.
 * tests/gpu/abi_check.c includes those first, and holds every line here against them. */
#pragma once

#include <stddef.h>

/* clang-format off */
#define JR_CUDA_CONSTANTS(X) \
    X(CUDA_SUCCESS, 0) X(CUDA_ERROR_OUT_OF_MEMORY, 2) X(CUDA_ERROR_STUB_LIBRARY, 34) \
    X(CUDA_ERROR_NO_DEVICE, 100) X(CUDA_ERROR_NOT_READY, 600) X(CU_STREAM_NON_BLOCKING, 1) \
    X(CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR, 75) X(CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR, 76) \
    X(CU_POINTER_ATTRIBUTE_MEMORY_TYPE, 2) \
    X(ncclSuccess, 0) X(ncclInProgress, 7) \
    X(ncclInt8, 0) X(ncclUint8, 1) X(ncclInt32, 2) X(ncclInt64, 4) \
    X(ncclFloat16, 6) X(ncclFloat32, 7) X(ncclFloat64, 8) X(ncclBfloat16, 9) \
    X(ncclSum, 0) X(ncclProd, 1) X(ncclMax, 2) X(ncclMin, 3) X(ncclAvg, 4) X(NCCL_SPLIT_NOCOLOR, -1) \
    X(CUBLAS_STATUS_SUCCESS, 0) X(CUBLAS_OP_N, 0) X(CUBLAS_OP_T, 1) X(NVRTC_SUCCESS, 0) \
    X(NVML_SUCCESS, 0) X(NVML_ERROR_NOT_SUPPORTED, 3) X(NVML_ERROR_NO_PERMISSION, 4) \
    X(NVML_ERROR_INSUFFICIENT_SIZE, 7) X(NVML_ERROR_GPU_IS_LOST, 15) \
    X(NVML_MEMORY_ERROR_TYPE_UNCORRECTED, 1) X(NVML_VOLATILE_ECC, 0)

#define JR_CUDA_TYPES(X) \
    X(CUresult, int) X(CUdevice, int) X(CUdevice_attribute, int) X(CUpointer_attribute, int) \
    X(CUdeviceptr, unsigned long long) \
    X(CUcontext, struct CUctx_st *) X(CUstream, struct CUstream_st *) X(CUmodule, struct CUmod_st *) \
    X(CUfunction, struct CUfunc_st *) X(CUuuid, struct { char bytes[16]; }) \
    X(ncclResult_t, int) X(ncclDataType_t, int) X(ncclRedOp_t, int) X(ncclComm_t, struct ncclComm *) \
    X(ncclUniqueId, struct { char internal[128]; }) \
    X(cublasStatus_t, int) X(cublasOperation_t, int) X(cublasHandle_t, struct cublasContext *) \
    X(nvrtcResult, int) X(nvrtcProgram, void *) \
    X(nvmlReturn_t, int) X(nvmlMemoryErrorType_t, int) X(nvmlEccCounterType_t, int) X(nvmlDevice_t, struct nvmlDevice_st *) \
    X(nvmlProcessInfo_t, struct { unsigned pid; unsigned long long usedGpuMemory; unsigned gpuInstanceId; unsigned computeInstanceId; })

#define JR_DRIVER_FUNCTIONS(X) \
    X(CUresult, cuInit, unsigned) \
    X(CUresult, cuDriverGetVersion, int *) \
    X(CUresult, cuGetErrorString, CUresult, const char **) \
    X(CUresult, cuDeviceGetCount, int *) \
    X(CUresult, cuDeviceGet, CUdevice *, int) \
    X(CUresult, cuDeviceGetName, char *, int, CUdevice) \
    X(CUresult, cuDeviceGetUuid_v2, CUuuid *, CUdevice) \
    X(CUresult, cuDeviceGetPCIBusId, char *, int, CUdevice) \
    X(CUresult, cuDeviceGetAttribute, int *, CUdevice_attribute, CUdevice) \
    X(CUresult, cuDevicePrimaryCtxRetain, CUcontext *, CUdevice) \
    X(CUresult, cuCtxSetCurrent, CUcontext) \
    X(CUresult, cuStreamCreate, CUstream *, unsigned) \
    X(CUresult, cuStreamQuery, CUstream) \
    X(CUresult, cuMemGetInfo_v2, size_t *, size_t *) \
    X(CUresult, cuMemAlloc_v2, CUdeviceptr *, size_t) \
    X(CUresult, cuMemFree_v2, CUdeviceptr) \
    X(CUresult, cuPointerGetAttribute, void *, CUpointer_attribute, CUdeviceptr) \
    X(CUresult, cuMemcpyHtoDAsync_v2, CUdeviceptr, const void *, size_t, CUstream) \
    X(CUresult, cuMemcpyDtoHAsync_v2, void *, CUdeviceptr, size_t, CUstream) \
    X(CUresult, cuMemcpyDtoDAsync_v2, CUdeviceptr, CUdeviceptr, size_t, CUstream) \
    X(CUresult, cuModuleLoadData, CUmodule *, const void *) \
    X(CUresult, cuModuleGetFunction, CUfunction *, CUmodule, const char *) \
    X(CUresult, cuLaunchKernel, CUfunction, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned, \
      unsigned, CUstream, void **, void **)

/* The version comes first, so that an old NCCL is named as such, and not by a function that it lacks. */
#define JR_NCCL_FUNCTIONS(X) \
    X(ncclResult_t, ncclGetVersion, int *) \
    X(const char *, ncclGetErrorString, ncclResult_t) \
    X(const char *, ncclGetLastError, ncclComm_t) \
    X(ncclResult_t, ncclGetUniqueId, ncclUniqueId *) \
    X(ncclResult_t, ncclCommInitRank, ncclComm_t *, int, ncclUniqueId, int) \
    X(ncclResult_t, ncclCommSplit, ncclComm_t, int, int, ncclComm_t *, ncclConfig_t *) \
    X(ncclResult_t, ncclCommGetAsyncError, ncclComm_t, ncclResult_t *) \
    X(ncclResult_t, ncclCommDestroy, ncclComm_t) \
    X(ncclResult_t, ncclCommAbort, ncclComm_t) \
    X(ncclResult_t, ncclGroupStart, void) \
    X(ncclResult_t, ncclGroupEnd, void) \
    X(ncclResult_t, ncclAllReduce, const void *, void *, size_t, ncclDataType_t, ncclRedOp_t, ncclComm_t, CUstream) \
    X(ncclResult_t, ncclReduce, const void *, void *, size_t, ncclDataType_t, ncclRedOp_t, int, ncclComm_t, CUstream) \
    X(ncclResult_t, ncclReduceScatter, const void *, void *, size_t, ncclDataType_t, ncclRedOp_t, ncclComm_t, CUstream) \
    X(ncclResult_t, ncclBroadcast, const void *, void *, size_t, ncclDataType_t, int, ncclComm_t, CUstream) \
    X(ncclResult_t, ncclAllGather, const void *, void *, size_t, ncclDataType_t, ncclComm_t, CUstream) \
    X(ncclResult_t, ncclSend, const void *, size_t, ncclDataType_t, int, ncclComm_t, CUstream) \
    X(ncclResult_t, ncclRecv, void *, size_t, ncclDataType_t, int, ncclComm_t, CUstream)

#define JR_GEMM(X, name, type) \
    X(cublasStatus_t, name, cublasHandle_t, cublasOperation_t, cublasOperation_t, int, int, int, const type *, \
      const type *, int, long long, const type *, int, long long, const type *, type *, int, long long, int) /* NOLINT(bugprone-macro-parentheses) */
#define JR_CUBLAS_FUNCTIONS(X) \
    X(cublasStatus_t, cublasCreate_v2, cublasHandle_t *) \
    X(cublasStatus_t, cublasSetStream_v2, cublasHandle_t, CUstream) \
    X(const char *, cublasGetStatusString, cublasStatus_t) \
    JR_GEMM(X, cublasSgemmStridedBatched, float) \
    JR_GEMM(X, cublasDgemmStridedBatched, double)

#define JR_NVRTC_FUNCTIONS(X) \
    X(nvrtcResult, nvrtcVersion, int *, int *) \
    X(const char *, nvrtcGetErrorString, nvrtcResult) \
    X(nvrtcResult, nvrtcGetNumSupportedArchs, int *) \
    X(nvrtcResult, nvrtcGetSupportedArchs, int *) \
    X(nvrtcResult, nvrtcCreateProgram, nvrtcProgram *, const char *, const char *, int, const char *const *, \
      const char *const *) \
    X(nvrtcResult, nvrtcCompileProgram, nvrtcProgram, int, const char *const *) \
    X(nvrtcResult, nvrtcGetProgramLogSize, nvrtcProgram, size_t *) \
    X(nvrtcResult, nvrtcGetProgramLog, nvrtcProgram, char *) \
    X(nvrtcResult, nvrtcGetCUBINSize, nvrtcProgram, size_t *) \
    X(nvrtcResult, nvrtcGetCUBIN, nvrtcProgram, char *) \
    X(nvrtcResult, nvrtcGetPTXSize, nvrtcProgram, size_t *) \
    X(nvrtcResult, nvrtcGetPTX, nvrtcProgram, char *) \
    X(nvrtcResult, nvrtcDestroyProgram, nvrtcProgram *)

#define JR_NVML_FUNCTIONS(X) \
    X(nvmlReturn_t, nvmlInit_v2, void) \
    X(const char *, nvmlErrorString, nvmlReturn_t) \
    X(nvmlReturn_t, nvmlDeviceGetCount_v2, unsigned *) \
    X(nvmlReturn_t, nvmlDeviceGetHandleByIndex_v2, unsigned, nvmlDevice_t *) \
    X(nvmlReturn_t, nvmlDeviceGetUUID, nvmlDevice_t, char *, unsigned) \
    X(nvmlReturn_t, nvmlDeviceGetComputeRunningProcesses_v3, nvmlDevice_t, unsigned *, nvmlProcessInfo_t *) \
    X(nvmlReturn_t, nvmlDeviceGetTotalEccErrors, nvmlDevice_t, nvmlMemoryErrorType_t, nvmlEccCounterType_t, \
      unsigned long long *) \
    X(nvmlReturn_t, nvmlDeviceGetRemappedRows, nvmlDevice_t, unsigned *, unsigned *, unsigned *, unsigned *)
/* clang-format on */

#ifndef JR_HAS_REAL_HEADERS
#define JR_DECLARE_CONSTANT(name, value) name = (value),
#define JR_DECLARE_TYPE(name, type) typedef type name;
enum { JR_CUDA_CONSTANTS(JR_DECLARE_CONSTANT) };
JR_CUDA_TYPES(JR_DECLARE_TYPE)
typedef struct ncclConfig ncclConfig_t;
#endif
