/* The GPU's loops over tensor/arithmetic.h, compiled by NVRTC at first use. No thread needs
 * another, and the file is valid C too, so the tests can run it on a CPU. */
#include "cuda/workspace.h"
#include "tensor/arithmetic.h"

#ifdef __CUDACC__
#define JR_KERNEL extern "C" __global__ void
#define JR_THREAD ((jr_int)blockIdx.x * blockDim.x + threadIdx.x)
#define JR_THREADS ((jr_int)gridDim.x * blockDim.x)
#endif

#define JR_EACH(i, count) for (jr_int i = JR_THREAD; i < (count); i += JR_THREADS)

JR_KERNEL jr_fill_kernel(struct jr_fill args, struct jr_workspace *work)
{
    JR_EACH (i, args.count)
        jr_fill_at(&args, i);
}

JR_KERNEL jr_convert_kernel(struct jr_convert args, struct jr_workspace *work)
{
    JR_EACH (i, args.count)
        jr_convert_at(&args, i);
}

JR_KERNEL jr_unary_kernel(struct jr_unary args, struct jr_workspace *work)
{
    JR_EACH (i, args.count)
        jr_unary_at(&args, i);
}

JR_KERNEL jr_binary_kernel(struct jr_binary args, struct jr_workspace *work)
{
    JR_EACH (i, args.axis.outer * args.axis.length * args.axis.inner) {
        struct jr_number b =
            jr_operand_at(&args, args.b ? i / args.axis.inner % args.axis.length : -1);
        jr_binary_at(&args, i, b.real, b.integer);
    }
}

JR_KERNEL jr_reduce_kernel(struct jr_reduce args, struct jr_workspace *work)
{
    JR_EACH (i, args.axis.outer * args.axis.inner)
        jr_reduce_at(&args, i / args.axis.inner, i % args.axis.inner);
}

/* For one long axis, of at least JR_PARTS elements: part p takes every JR_PARTS-th from p on. */
JR_KERNEL jr_reduce_parts_kernel(struct jr_reduce args, struct jr_workspace *work)
{
    JR_EACH (part, JR_PARTS) {
        struct jr_number result = {0, args.op == JR_REDUCE_SUM ? 0 : part};
        for (jr_int i = part; i < args.axis.length; i += JR_PARTS) {
            if (args.op != JR_REDUCE_SUM) {
                result.integer = jr_beats(&args, i, result.integer) ? i : result.integer;
            } else if (jr_is_floating(args.dtype)) {
                result.real += jr_load_real(args.in, i, args.dtype);
            } else {
                result.integer = jr_apply_integer(JR_ADD, result.integer,
                                                  jr_load_integer(args.in, i, args.dtype));
            }
        }
        work->parts[part] = result;
    }
}

JR_KERNEL jr_join_parts_kernel(struct jr_reduce args, struct jr_workspace *work)
{
    JR_EACH (only, 1) {
        struct jr_number result = work->parts[only];
        for (int part = 1; part < JR_PARTS; part++) {
            jr_int other = work->parts[part].integer;
            result.real += work->parts[part].real;
            if (args.op == JR_REDUCE_SUM) {
                result.integer = jr_apply_integer(JR_ADD, result.integer, other);
            } else if (other < result.integer ? !jr_beats(&args, result.integer, other)
                                              : jr_beats(&args, other, result.integer)) {
                result.integer = other;
            }
        }
        if (args.op != JR_REDUCE_SUM) {
            jr_store_best(&args, 0, result.integer, result.integer);
        } else if (jr_is_floating(args.dtype)) {
            *(double *)args.out = result.real;
        } else {
            *(jr_int *)args.out = result.integer;
        }
    }
}

JR_KERNEL jr_unfold_kernel(struct jr_patches args, struct jr_workspace *work)
{
    jr_int positions = args.down.positions * args.across.positions;
    jr_int taps = args.down.kernel * args.across.kernel;
    JR_EACH (i, args.planes * taps * positions) {
        jr_int tap = i / positions % taps;
        jr_int row = jr_window_pixel(&args.down, tap / args.across.kernel,
                                     i % positions / args.across.positions);
        jr_int column =
            jr_window_pixel(&args.across, tap % args.across.kernel, i % args.across.positions);
        jr_int pixel = (i / positions / taps * args.down.size + row) * args.across.size + column;
        jr_store_real(args.columns, i, args.dtype,
                      row < 0 || column < 0 ? 0 : jr_load_real(args.images, pixel, args.dtype));
    }
}

/* The position at which tap `k` covers `pixel`, or -1. */
JR_INLINE jr_int jr_window_position(const struct jr_window *window, jr_int k, jr_int pixel)
{
    jr_int shifted = pixel + window->padding - k;
    return shifted >= 0 && shifted % window->stride == 0 &&
                   shifted / window->stride < window->positions
               ? shifted / window->stride
               : -1;
}

JR_KERNEL jr_fold_kernel(struct jr_patches args, struct jr_workspace *work)
{
    jr_int area = args.down.size * args.across.size;
    jr_int taps = args.down.kernel * args.across.kernel;
    JR_EACH (i, args.planes * area) {
        double sum = 0;
        for (jr_int tap = 0; tap < taps; tap++) {
            jr_int y = jr_window_position(&args.down, tap / args.across.kernel,
                                          i % area / args.across.size);
            jr_int x =
                jr_window_position(&args.across, tap % args.across.kernel, i % args.across.size);
            if (y >= 0 && x >= 0)
                sum += jr_load_real(
                    args.columns,
                    ((i / area * taps + tap) * args.down.positions + y) * args.across.positions + x,
                    args.dtype);
        }
        jr_store_real(args.images, i, args.dtype, sum);
    }
}

JR_INLINE bool jr_is_within(struct jr_workspace *work, enum jr_fault_kind kind, jr_int index,
                            jr_int count)
{
    if (index >= 0 && index < count)
        return true;
    struct jr_fault fault = {kind, index, count - 1};
    if (work->fault.kind == JR_NO_FAULT)
        work->fault = fault;
    return false;
}

JR_KERNEL jr_gather_rows_kernel(struct jr_gather_rows args, struct jr_workspace *work)
{
    JR_EACH (i, args.count * args.row_bytes) {
        jr_int row = args.indices[i / args.row_bytes];
        if (jr_is_within(work, JR_FAULT_ROW, row, args.rows))
            ((char *)args.out)[i] =
                ((const char *)args.in)[row * args.row_bytes + i % args.row_bytes];
    }
}

JR_KERNEL jr_cross_entropy_kernel(struct jr_cross_entropy args, struct jr_workspace *work)
{
    JR_EACH (row, args.rows) {
        if (jr_is_within(work, JR_FAULT_LABEL, args.labels[row], args.classes))
            jr_cross_entropy_at(&args, row);
    }
}

JR_KERNEL jr_adamw_kernel(struct jr_adamw args, struct jr_workspace *work)
{
    JR_EACH (i, args.count) {
        if (args.dtype == JR_FLOAT64) {
            jr_adamw_double_at(&args, i);
        } else {
            jr_adamw_float_at(&args, i);
        }
    }
}

JR_KERNEL jr_random_kernel(struct jr_random args, struct jr_workspace *work)
{
    JR_EACH (i, args.count)
        jr_random_at(&args, i);
}
