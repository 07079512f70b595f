#include "tensor/cpu/patches.h"

#include <stdlib.h>
#include <string.h>

#include "tensor/arithmetic.h"
#include "tensor/dtype.h"

/* Every plane is cut up alike, so the geometry is worked out once: each element of a plane's
 * columns gets the number of its pixel. The padding is one extra pixel, after the last. */
struct layout {
    int *pixels;
    void *plane;
    jr_int area, column_count;
};

static bool lay_out(const struct jr_patches *args, struct layout *layout, struct jr_error *err)
{
    const struct jr_window *down = &args->down;
    const struct jr_window *across = &args->across;
    layout->area = down->size * across->size;
    layout->column_count = down->kernel * across->kernel * down->positions * across->positions;
    layout->pixels = calloc((size_t)layout->column_count, sizeof *layout->pixels);
    layout->plane = calloc((size_t)layout->area + 1, jr_dtype_size(args->dtype));
    if (layout->pixels == NULL || layout->plane == NULL)
        return jr_fail(err, "out of memory");
    int *next = layout->pixels;
    for (jr_int tap = 0; tap < down->kernel * across->kernel; tap++) {
        jr_int tap_row = tap / across->kernel;
        jr_int tap_column = tap % across->kernel;
        for (jr_int y = 0; y < down->positions; y++) {
            jr_int row = jr_window_pixel(down, tap_row, y);
            for (jr_int x = 0; x < across->positions; x++) {
                jr_int column = jr_window_pixel(across, tap_column, x);
                *next++ = (int)(row < 0 || column < 0 ? layout->area : row * across->size + column);
            }
        }
    }
    return true;
}

JR_INLINE void move_plane(const struct layout *layout, void *image, void *columns,
                          enum jr_dtype dtype, bool folds)
{
    size_t image_bytes = (size_t)layout->area * jr_dtype_size(dtype);
    const int *pixels = layout->pixels;
    void *plane = layout->plane;
    if (folds) {
        memset(plane, 0, image_bytes);
        for (jr_int i = 0; i < layout->column_count; i++) {
            jr_store_real(plane, pixels[i], dtype,
                          jr_load_real(plane, pixels[i], dtype) + jr_load_real(columns, i, dtype));
        }
        memcpy(image, plane, image_bytes);
    } else {
        memcpy(plane, image, image_bytes);
        for (jr_int i = 0; i < layout->column_count; i++)
            jr_store_real(columns, i, dtype, jr_load_real(plane, pixels[i], dtype));
    }
}

static bool move_patches(const struct jr_patches *args, bool folds, struct jr_error *err)
{
    struct layout layout;
    bool laid_out = lay_out(args, &layout, err);
    jr_int size = (jr_int)jr_dtype_size(args->dtype);
    for (jr_int plane = 0; laid_out && plane < args->planes; plane++) {
        void *image = (char *)args->images + plane * layout.area * size;
        void *columns = (char *)args->columns + plane * layout.column_count * size;
        if (args->dtype == JR_FLOAT32) {
            move_plane(&layout, image, columns, JR_FLOAT32, folds);
        } else {
            move_plane(&layout, image, columns, JR_FLOAT64, folds);
        }
    }
    free(layout.pixels);
    free(layout.plane);
    return laid_out;
}

bool jr_cpu_unfold(const struct jr_patches *args, struct jr_error *err)
{
    return move_patches(args, false, err);
}

bool jr_cpu_fold(const struct jr_patches *args, struct jr_error *err)
{
    return move_patches(args, true, err);
}
