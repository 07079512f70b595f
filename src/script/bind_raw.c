/* jobrun.internal.c.raw: tensors as bytes in files, and the state of math.random. */
#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <unistd.h>
#include <zlib.h>

#include "format/raw.h"
#include "script/tensor_handle.h"

static const struct jr_tensor *check_bytes(lua_State *L)
{
    const struct jr_tensor *bytes = jr_check_tensor(L, 1);
    luaL_argcheck(L, bytes->device->is_host && bytes->dtype == JR_UINT8, 1,
                  "uint8 on the CPU expected");
    return bytes;
}

static int raw_open(lua_State *L)
{
    struct jr_error err;
    const char *path = jr_check_c_string(L, 1);
    bool may_map = !lua_toboolean(L, 2);
    int open_error;
    if (jr_raw_open(jr_push_tensor(L), path, may_map, &open_error, &err))
        return 1;
    int results = jr_return_failure(L, &err);
    lua_pushinteger(L, open_error);
    return results + 1;
}

static int raw_extract(lua_State *L)
{
    const struct jr_tensor *bytes = check_bytes(L);
    struct jr_raw_layout layout = {luaL_checkinteger(L, 2), luaL_checkinteger(L, 3),
                                   .dtype = jr_check_dtype(L, 4)};
    struct jr_shape strides;
    jr_check_shape(L, 5, &layout.shape);
    jr_check_shape(L, 6, &strides);
    memcpy(layout.strides, strides.size, sizeof layout.strides);
    jr_int budget = luaL_checkinteger(L, 7);
    struct jr_error err;
    if (!jr_raw_extract(jr_push_tensor(L), bytes, &layout, &budget, &err))
        return jr_return_failure(L, &err);
    lua_pushinteger(L, budget);
    return 2;
}

static int raw_write(lua_State *L)
{
    const char *path = jr_check_c_string(L, 1);
    luaL_checktype(L, 2, LUA_TTABLE);
    lua_Integer count = (lua_Integer)lua_rawlen(L, 2);
    /* First, since an error must not pass the open file. */
    for (lua_Integer i = 1; i <= count; i++, lua_pop(L, 1)) {
        lua_rawgeti(L, 2, i);
        jr_check_tensor(L, -1);
    }
    struct jr_error err;
    int fd = open(path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666);
    if (fd < 0)
        return luaL_fileresult(L, 0, NULL);
    bool done = true;
    for (lua_Integer i = 1; done && i <= count; i++, lua_pop(L, 1)) {
        lua_rawgeti(L, 2, i);
        done = jr_raw_write(fd, jr_check_tensor(L, -1), &err);
    }
    done = done && (fsync(fd) == 0 || errno == EINVAL || jr_fail(&err, "%s", strerror(errno)));
    done = (close(fd) == 0 || (done && jr_fail(&err, "%s", strerror(errno)))) && done;
    return jr_return_outcome(L, done, &err);
}

static int raw_checksum(lua_State *L)
{
    const struct jr_tensor *bytes = check_bytes(L);
    lua_pushinteger(L, (lua_Integer)crc32_z(0, bytes->data, (size_t)bytes->count));
    return 1;
}

/* Lua 5.4 keeps it in the function's one upvalue. */
static int raw_random_state(lua_State *L)
{
    size_t length;
    const char *given = luaL_optlstring(L, 2, NULL, &length);
    void *state =
        lua_iscfunction(L, 1) && lua_getupvalue(L, 1, 1) != NULL ? lua_touserdata(L, -1) : NULL;
    size_t size = 4 * sizeof(uint64_t);
    if (state == NULL || lua_rawlen(L, -1) != size)
        jr_bad_argument(L, 1, "that is not Lua's own math.random");
    luaL_argcheck(L, given == NULL || length == size, 2, "that is no state of math.random");
    if (given != NULL)
        memcpy(state, given, size);
    lua_pushlstring(L, state, size);
    return 1;
}

int jr_open_raw(lua_State *L)
{
    static const luaL_Reg functions[] = {
        {"open", raw_open},         {"extract", raw_extract},           {"write", raw_write},
        {"checksum", raw_checksum}, {"random_state", raw_random_state}, {NULL, NULL},
    };
    luaL_requiref(L, "jobrun.tensor", jr_open_tensor, 0);
    luaL_newlib(L, functions);
    return 1;
}
