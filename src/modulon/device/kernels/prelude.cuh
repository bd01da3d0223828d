// The types and macros in which GPU kernels are written, for CUDA, HIP and OpenCL C 1.2.
//
// Kernels are C, not C++. Python puts this file in front of each, after the macros of its Target,
// and includes each header at its first mention, even under a false #if.
// A kernel is declared at the start of a line as
//     KERNEL(most threads in a group, groups to fit on a multiprocessor) void name(...) {
// and its parameters are GLOBAL pointers, the scalar types below, double, or structs by value.

#if BACKEND_OPENCL

#ifdef cl_khr_fp64
#pragma OPENCL EXTENSION cl_khr_fp64 : enable
#endif
#pragma OPENCL FP_CONTRACT OFF

typedef uchar u8;
typedef ushort u16;
typedef uint u32;
typedef int i32;
typedef ulong u64;
typedef long i64;
#define U64(digits) digits##UL

#define KERNEL(threads, groups) __kernel
#define FN static inline __attribute__((always_inline))
#define GLOBAL __global
#define CONSTANT __constant
#define RESTRICT restrict
#define SHARED __local
#define SHARED_POINTER __local
#define LARGE_SHARED(type, name, count) __local type name[count] __attribute__((aligned(16)))

#define thread_index() ((u32)get_local_id(0))
#define group_index() ((u64)get_group_id(0))
#define group_size() ((u32)get_local_size(0))
#define group_count() ((u64)get_num_groups(0))
#define sync_group() barrier(CLK_LOCAL_MEM_FENCE | CLK_GLOBAL_MEM_FENCE)

#define atomic_add_u32(address, value) atomic_add(address, value)
#define atomic_or_u32(address, value) atomic_or(address, value)
#define mul_high_u32(a, b) mul_hi((u32)(a), (u32)(b))
#define mul_high_u64(a, b) mul_hi((u64)(a), (u64)(b))
#define double_from_bits(bits) as_double((u64)(bits))
#define bits_of_double(value) as_ulong(value)
#define fused(a, b, c) fma((double)(a), (double)(b), (double)(c))

#else

typedef unsigned char u8;
typedef unsigned short u16;
typedef unsigned int u32;
typedef int i32;
typedef unsigned long long u64;
typedef long long i64;
#define U64(digits) digits##ULL

#define GLOBAL
#define RESTRICT __restrict__
#define SHARED_POINTER
// Shared memory past 48 KiB: the launch must pass its size as shared_bytes. One to a kernel.
#define LARGE_SHARED(type, name, count)                          \
    extern SHARED __attribute__((aligned(16))) u8 large_bytes[]; \
    type* const name = (type*)large_bytes

#if BACKEND_CUDA

#define KERNEL(threads, groups) extern "C" __global__ __launch_bounds__(threads, groups)
#define FN static __device__ __forceinline__
#define CONSTANT static __constant__ const
#define SHARED __shared__

#define thread_index() threadIdx.x
#define group_index() ((u64)blockIdx.x)
#define group_size() blockDim.x
#define group_count() ((u64)gridDim.x)
#define sync_group() __syncthreads()

#define atomic_add_u32(address, value) atomicAdd(address, value)
#define atomic_or_u32(address, value) atomicOr(address, value)
#define mul_high_u32(a, b) __umulhi(a, b)
#define mul_high_u64(a, b) __umul64hi(a, b)
#define double_from_bits(bits) __longlong_as_double((i64)(bits))
#define bits_of_double(value) ((u64)__double_as_longlong(value))
#define fused(a, b, c) __fma_rn(a, b, c)

#else

// HIP, in Clang's own built-ins: they need no ROCm header, so any Clang can compile the kernels.
#define KERNEL(threads, groups) \
    extern "C" __attribute__((global, amdgpu_flat_work_group_size(1, threads)))
#define FN static inline __attribute__((device, always_inline))
#define CONSTANT static __attribute__((constant)) const
#define SHARED __attribute__((shared))

#define thread_index() __builtin_amdgcn_workitem_id_x()
#define group_index() ((u64)__builtin_amdgcn_workgroup_id_x())
#define group_size() ((u32)__builtin_amdgcn_workgroup_size_x())
#define group_count() ((u64)__builtin_amdgcn_grid_size_x() / group_size())
FN void sync_group() {
    __builtin_amdgcn_fence(__ATOMIC_RELEASE, "workgroup");
    __builtin_amdgcn_s_barrier();
    __builtin_amdgcn_fence(__ATOMIC_ACQUIRE, "workgroup");
}

#define atomic_add_u32(address, value) __atomic_fetch_add(address, value, __ATOMIC_RELAXED)
#define atomic_or_u32(address, value) __atomic_fetch_or(address, value, __ATOMIC_RELAXED)
#define mul_high_u32(a, b) ((u32)((u64)(u32)(a) * (u32)(b) >> 32))
#define mul_high_u64(a, b) ((u64)((unsigned __int128)(u64)(a) * (u64)(b) >> 64))
#define double_from_bits(bits) __builtin_bit_cast(double, (u64)(bits))
#define bits_of_double(value) __builtin_bit_cast(u64, value)
#define fused(a, b, c) __builtin_fma(a, b, c)

#endif
#endif

// Raises a Flag of flags.py. Under CUDA, the first thread to do so also tells the host.
FN void raise_flag(GLOBAL u32* flag) {
    const u32 was_raised = atomic_or_u32(flag, 1u);
#if BACKEND_CUDA
    if (!was_raised) {
        *((volatile u64**)flag)[1] = 1;
        __threadfence_system();
    }
#endif
}

// A launch that the driver cannot take whole runs in parts, or in smaller groups. These give the
// kernel the indices that it would have had.
#ifdef LAUNCH_THREADS
FN u64 launch_index() {
    return (u64)LAUNCH_FIRST_GROUP * LAUNCH_THREADS + group_index() * group_size() + thread_index();
}
#ifndef LAUNCH_GROUPS
FN u64 launch_groups() { return group_count() * group_size() / LAUNCH_THREADS; }
#define LAUNCH_GROUPS launch_groups()
#endif
#undef thread_index
#undef group_index
#undef group_size
#undef group_count
#define thread_index() ((u32)(launch_index() % LAUNCH_THREADS))
#define group_index() (launch_index() / LAUNCH_THREADS)
#define group_size() ((u32)LAUNCH_THREADS)
#define group_count() ((u64)LAUNCH_GROUPS)
#endif

#define global_index() (group_index() * group_size() + thread_index())
#define global_size() (group_count() * group_size())

// OpenCL compilers for processors take minutes over unrolled field arithmetic.
#if ON_CPU
#define UNROLL
#else
#define UNROLL _Pragma("unroll")
#endif
#define ROLLED _Pragma("unroll 1")

// Sixteen bytes that move in one access. The address must be a multiple of 16.
typedef struct __attribute__((aligned(16))) {
    u32 word[4];
} Quad;

FN u64 min_u64(u64 a, u64 b) { return a < b ? a : b; }
