#include "format/raw.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/numbers.h"
#include "os/io.h"

#define MAPPED_FROM_BYTES (16 * JR_MIB)
#define PIECE_BYTES (8 * JR_MIB)

static void unmap(void *owner)
{
    struct jr_block *mapping = owner;
    munmap(mapping->data, mapping->bytes);
    free(mapping);
}

static bool map(struct jr_tensor *out, int fd, struct jr_shape shape, struct jr_error *err)
{
    size_t bytes = (size_t)shape.size[0];
    void *data = mmap(NULL, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_NORESERVE, fd, 0);
    if (data == MAP_FAILED)
        return jr_fail(err, "%s", strerror(errno));
    struct jr_block *mapping = malloc(sizeof *mapping);
    jr_error_set(err, "out of memory");
    if (mapping != NULL) {
        *mapping = (struct jr_block){.data = data, .bytes = bytes};
        if (jr_tensor_borrow(out,
                             &(struct jr_tensor){data, .dtype = JR_UINT8, .device = jr_cpu_device(),
                                                 .shape = shape},
                             unmap, mapping, err))
            return true;
    }
    munmap(data, bytes);
    free(mapping);
    return false;
}

static bool read_whole(struct jr_tensor *out, int fd, struct jr_shape shape, struct jr_error *err)
{
    if (!jr_tensor_prepare(out, jr_cpu_device(), JR_UINT8, &shape, err))
        return false;
    for (ssize_t done = 0, more; done < out->count; done += more) {
        more = read(fd, (char *)out->data + done, (size_t)(out->count - done));
        if (more <= 0)
            return jr_fail(err, "%s", more < 0 ? strerror(errno) : "it shrank while it was read");
    }
    return true;
}

bool jr_raw_open(struct jr_tensor *out, const char *path, bool may_map, int *open_error,
                 struct jr_error *err)
{
    struct stat info;
    int fd = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    *open_error = fd < 0 ? errno : 0;
    bool done = false;
    if (fd < 0 || fstat(fd, &info) != 0) {
        jr_error_set(err, "%s", strerror(errno));
    } else if (!S_ISREG(info.st_mode)) {
        jr_error_set(err, "it is not a regular file");
    } else {
        done = (may_map && (size_t)info.st_size >= MAPPED_FROM_BYTES ? map : read_whole)(
            out, fd, (struct jr_shape){1, {info.st_size}}, err);
    }
    close(fd);
    return done;
}

/* Returns the end of what it wrote. */
static char *gather(char *to, const char *from, const struct jr_raw_layout *layout, int dim)
{
    size_t size = jr_dtype_size(layout->dtype);
    if (dim == layout->shape.dims)
        return (char *)memcpy(to, from, size) + size;
    size_t count = (size_t)layout->shape.size[dim];
    if (dim == layout->shape.dims - 1 && layout->strides[dim] == 1)
        return (char *)memcpy(to, from, count * size) + count * size;
    for (size_t i = 0; i < count; i++)
        to = gather(to, from + i * (size_t)layout->strides[dim] * size, layout, dim + 1);
    return to;
}

/* The shape is checked, and has elements. */
static bool lies_within(const struct jr_raw_layout *layout, bool *is_dense)
{
    jr_int last = 0;
    for (int dim = 0; dim < layout->shape.dims; dim++) {
        jr_int stride = layout->strides[dim];
        jr_int reach;
        if (stride < 0 || __builtin_mul_overflow(layout->shape.size[dim] - 1, stride, &reach) ||
            __builtin_add_overflow(last, reach, &last))
            return false;
        *is_dense &= layout->shape.size[dim] == 1 ||
                     stride == jr_shape_span(&layout->shape, dim + 1, layout->shape.dims);
    }
    return last < layout->length / (jr_int)jr_dtype_size(layout->dtype);
}

bool jr_raw_extract(struct jr_tensor *out, const struct jr_tensor *bytes,
                    const struct jr_raw_layout *layout, jr_int *budget, struct jr_error *err)
{
    if (!jr_shape_check(&layout->shape, err))
        return false;
    jr_int count = jr_shape_span(&layout->shape, 0, layout->shape.dims);
    if (count == 0)
        return jr_tensor_prepare(out, jr_cpu_device(), layout->dtype, &layout->shape, err);
    bool is_dense = true;
    if (layout->offset < 0 || layout->length < 0 ||
        layout->length > bytes->count - layout->offset || !lies_within(layout, &is_dense))
        return jr_fail(err, "a tensor of shape %s reaches outside its data",
                       jr_shape_text(&layout->shape).text);
    char *start = (char *)bytes->data + layout->offset;
    if (is_dense && (uintptr_t)start % jr_dtype_size(layout->dtype) == 0) {
        *out = (struct jr_tensor){start,         count,          layout->dtype,
                                  bytes->device, bytes->storage, layout->shape};
        out->storage->references++;
        return true;
    }
    *budget -= count * (jr_int)jr_dtype_size(layout->dtype);
    if (*budget < 0)
        return jr_fail(err, "its tensors expand to far more than the file holds");
    if (!jr_tensor_prepare(out, jr_cpu_device(), layout->dtype, &layout->shape, err))
        return false;
    gather(out->data, start, layout, 0);
    /* Pages of a mapped file that have been copied would otherwise count twice. */
    size_t page = (size_t)sysconf(_SC_PAGESIZE);
    size_t skipped = (page - (uintptr_t)start % page) % page;
    if (bytes->storage->hand_back == unmap && is_dense && jr_tensor_bytes(out) > skipped)
        madvise(start + skipped, (jr_tensor_bytes(out) - skipped) / page * page, MADV_DONTNEED);
    return true;
}

bool jr_raw_write(int fd, const struct jr_tensor *tensor, struct jr_error *err)
{
    size_t bytes = jr_tensor_bytes(tensor);
    char *staging = tensor->device->is_host ? NULL : malloc(PIECE_BYTES);
    bool done = tensor->device->is_host || staging != NULL || jr_fail(err, "out of memory");
    for (size_t at = 0; done && at < bytes; at += PIECE_BYTES) {
        size_t length = jr_min(PIECE_BYTES, bytes - at);
        const char *piece = (const char *)tensor->data + at;
        done = (staging == NULL || tensor->device->download(staging, piece, length, err)) &&
               (jr_write_all(fd, staging != NULL ? staging : piece, length) ||
                jr_fail(err, "%s", strerror(errno)));
        /* The disk starts on this piece while the next is copied, which shortens the sync. */
        if (done && length == PIECE_BYTES)
            sync_file_range(fd, lseek(fd, 0, SEEK_CUR) - (off_t)length, (off_t)length,
                            SYNC_FILE_RANGE_WRITE);
    }
    free(staging);
    return done;
}
