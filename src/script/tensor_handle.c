#include "script/tensor_handle.h"

#include <string.h>

#include "base/numbers.h"
#include "script/spare_arguments.h"

const struct jr_handle_type jr_tensor_type = {"tensor", sizeof(struct jr_tensor_handle)};

/* Lua sees only the small handles, so it would let dead tensors pile up. A collection is due when
 * they may have grown by half of all live memory, which keeps its cost in proportion. */
static void collect_if_due(lua_State *L)
{
    static size_t due_at = 16 * JR_MIB;
    if (jr_tensor_live_bytes() < due_at)
        return;
    lua_gc(L, LUA_GCCOLLECT);
    size_t live = jr_tensor_live_bytes();
    int lua_kib = lua_gc(L, LUA_GCCOUNT);
    due_at = live + jr_max(16 * JR_MIB, (live + (lua_kib > 0 ? (size_t)lua_kib : 0) * JR_KIB) / 2);
}

struct jr_tensor *jr_push_tensor(lua_State *L)
{
    collect_if_due(L);
    return &((struct jr_tensor_handle *)jr_push_handle(L, &jr_tensor_type))->tensor;
}

struct jr_tensor *jr_push_output(lua_State *L, int index)
{
    if (lua_isnoneornil(L, index))
        return jr_push_tensor(L);
    struct jr_tensor *given = jr_check_tensor(L, index);
    lua_pushvalue(L, index);
    return given;
}

int jr_return_top(lua_State *L, bool done, const struct jr_error *err)
{
    if (!done)
        jr_raise(L, err);
    return 1;
}

void jr_check_shape(lua_State *L, int index, struct jr_shape *shape)
{
    if (lua_type(L, index) == LUA_TNUMBER) {
        *shape = (struct jr_shape){1, {luaL_checkinteger(L, index)}};
        return;
    }
    if (!lua_istable(L, index))
        jr_bad_argument(L, index, "a shape such as {2, 3} expected, got %s",
                        luaL_typename(L, index));
    lua_Unsigned dims = lua_rawlen(L, index);
    if (dims > JR_MAX_DIMS)
        jr_bad_argument(L, index, "a shape has at most %d dimensions", JR_MAX_DIMS);
    lua_pushnil(L);
    if (dims == 0 && lua_next(L, index) != 0)
        jr_bad_argument(L, index, "a shape is a list such as {2, 3}");
    lua_pop(L, dims > 0);
    jr_refuse_spare_keys(L, index, index);
    *shape = (struct jr_shape){.dims = (int)dims};
    for (int dim = 0; dim < shape->dims; dim++) {
        int is_integer = lua_rawgeti(L, index, dim + 1) == LUA_TNUMBER;
        shape->size[dim] = is_integer ? lua_tointegerx(L, -1, &is_integer) : 0;
        if (!is_integer)
            jr_bad_argument(L, index, "size %d of the shape must be an integer, not %s", dim + 1,
                            luaL_tolstring(L, -1, NULL));
        lua_pop(L, 1);
    }
}

enum jr_dtype jr_check_dtype(lua_State *L, int index)
{
    enum jr_dtype dtype;
    struct jr_error err;
    if (!jr_dtype_find(luaL_optstring(L, index, "float32"), &dtype, &err))
        jr_bad_argument(L, index, "%.400s", err.text);
    return dtype;
}

const struct jr_device *jr_check_device(lua_State *L, int index)
{
    struct jr_error err;
    const struct jr_device *device = jr_device_find(luaL_optstring(L, index, "cpu"), &err);
    if (device == NULL)
        jr_bad_argument(L, index, "%.400s", err.text);
    return device;
}

struct jr_number jr_check_element(lua_State *L, int index, int argument, enum jr_dtype dtype)
{
    if (lua_type(L, index) != LUA_TNUMBER)
        jr_bad_argument(L, argument, "number expected, got %s", luaL_typename(L, index));
    if (jr_is_floating(dtype))
        return (struct jr_number){.real = lua_tonumber(L, index)};
    int is_integer;
    jr_int value = lua_tointegerx(L, index, &is_integer);
    if (!is_integer || value < jr_integer_min(dtype) || value > jr_integer_max(dtype)) {
        jr_bad_argument(L, argument, "%s holds whole numbers from %lld to %lld, not %s",
                        jr_dtype_names[dtype], jr_integer_min(dtype), jr_integer_max(dtype),
                        luaL_tolstring(L, lua_absindex(L, index), NULL));
    }
    return (struct jr_number){.integer = value};
}

void jr_push_element(lua_State *L, struct jr_number value, enum jr_dtype dtype)
{
    if (jr_is_floating(dtype)) {
        lua_pushnumber(L, value.real);
    } else {
        lua_pushinteger(L, value.integer);
    }
}
