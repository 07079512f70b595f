#include "format/gzip.h"

#include <errno.h>
#include <fcntl.h>
#include <stdint.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>
#include <zlib.h>

#include "base/numbers.h"

/* The most that deflate can shrink anything. */
#define BEST_RATIO 1032

/* A gzip file ends with its length, which is wrong past 4 GiB and for joined files: only a guess.
 */
static size_t guess_length(int fd)
{
    struct stat info;
    unsigned char magic[2];
    uint32_t length;
    if (fstat(fd, &info) != 0)
        return 0;
    bool says = pread(fd, magic, 2, 0) == 2 && magic[0] == 0x1f && magic[1] == 0x8b &&
                pread(fd, &length, 4, info.st_size - 4) == 4;
    return says ? jr_min(length, (size_t)info.st_size * BEST_RATIO) : (size_t)info.st_size;
}

static bool resize(struct jr_tensor *bytes, size_t used, size_t capacity, struct jr_error *err)
{
    struct jr_tensor larger = {0};
    if (!jr_tensor_prepare(&larger, jr_cpu_device(), JR_UINT8,
                           &(struct jr_shape){1, {(jr_int)capacity}}, err))
        return false;
    if (used > 0)
        memcpy(larger.data, bytes->data, used);
    jr_tensor_release(bytes);
    *bytes = larger;
    return true;
}

static bool inflate_all(gzFile file, struct jr_tensor *bytes, size_t *used, struct jr_error *err)
{
    for (;;) {
        if (*used == (size_t)bytes->count && !resize(bytes, *used, 2 * *used, err))
            return false;
        int received = gzread(file, (char *)bytes->data + *used,
                              (unsigned)jr_min((size_t)bytes->count - *used, 1024 * JR_MIB));
        if (received <= 0)
            break;
        *used += (size_t)received;
    }
    int code;
    gzerror(file, &code);
    switch (code) {
    case Z_OK:
        return true;
    case Z_ERRNO:
        return jr_fail(err, "%s", strerror(errno));
    case Z_MEM_ERROR:
        return jr_fail(err, "out of memory");
    case Z_BUF_ERROR:
        return jr_fail(err, "the file is cut short");
    default:
        return jr_fail(err, "the compressed data is damaged");
    }
}

bool jr_gzip_read(struct jr_tensor *out, const char *path, struct jr_error *err)
{
    int fd = open(path, O_RDONLY | O_CLOEXEC);
    if (fd < 0)
        return jr_fail(err, "%s", strerror(errno));
    size_t guess = guess_length(fd);
    gzFile file = gzdopen(fd, "rb");
    if (file == NULL) {
        close(fd);
        return jr_fail(err, "out of memory");
    }
    gzbuffer(file, 128 * JR_KIB);
    struct jr_tensor bytes = {0};
    size_t used = 0;
    /* One byte over, so that a right guess finds the end without growing. */
    bool done = resize(&bytes, 0, guess + 1, err) && inflate_all(file, &bytes, &used, err) &&
                jr_tensor_narrow(out, &bytes, 0, (jr_int)used, err);
    jr_tensor_release(&bytes);
    gzclose(file);
    return done;
}
