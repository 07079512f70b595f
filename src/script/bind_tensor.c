/* jobrun.tensor: making tensors, looking at them, and moving their data. */
#include <limits.h>
#include <string.h>

#include "format/gzip.h"
#include "script/spare_arguments.h"
#include "script/tensor_handle.h"
#include "tensor/arithmetic.h"

static struct jr_tensor *push_new(lua_State *L, const struct jr_device *device, enum jr_dtype dtype,
                                  const struct jr_shape *shape)
{
    struct jr_error err;
    struct jr_tensor *tensor = jr_push_tensor(L);
    if (!jr_tensor_prepare(tensor, device, dtype, shape, &err))
        jr_raise(L, &err);
    return tensor;
}

/* Pushes a copy only where the tensor has another device or dtype. */
static const struct jr_tensor *push_as(lua_State *L, int index, const struct jr_device *device,
                                       enum jr_dtype dtype)
{
    const struct jr_tensor *tensor = jr_check_tensor(L, index);
    if (tensor->device == device && tensor->dtype == dtype) {
        lua_pushvalue(L, index);
        return tensor;
    }
    struct jr_error err;
    struct jr_tensor *copy = push_new(L, device, dtype, &tensor->shape);
    if (!jr_tensor_copy(copy, tensor, &err))
        jr_raise(L, &err);
    return copy;
}

/* For a method that takes no arguments. */
static const struct jr_tensor *check_only_tensor(lua_State *L)
{
    const struct jr_tensor *tensor = jr_check_tensor(L, 1);
    jr_refuse_spare_options(L, 2, tensor);
    return tensor;
}

static int push_filled(lua_State *L, int value)
{
    struct jr_shape shape;
    struct jr_error err;
    jr_check_shape(L, 1, &shape);
    jr_refuse_spare_options(L, 4, NULL);
    enum jr_dtype dtype = jr_check_dtype(L, 2);
    struct jr_tensor *tensor = push_new(L, jr_check_device(L, 3), dtype, &shape);
    return jr_return_top(L, jr_tensor_fill(tensor, (struct jr_number){value, value}, &err), &err);
}

static int tensor_zeros(lua_State *L)
{
    return push_filled(L, 0);
}

static int tensor_ones(lua_State *L)
{
    return push_filled(L, 1);
}

/* Follows the first item of each level. */
static void measure_nesting(lua_State *L, struct jr_shape *shape)
{
    int top = lua_gettop(L);
    *shape = (struct jr_shape){0};
    for (lua_pushvalue(L, 1); lua_istable(L, -1); lua_rawgeti(L, -1, 1)) {
        if (shape->dims == JR_MAX_DIMS)
            jr_bad_argument(L, 1, "the lists nest more than %d deep", JR_MAX_DIMS);
        shape->size[shape->dims++] = (jr_int)lua_rawlen(L, -1);
    }
    lua_settop(L, top);
    lua_pushnil(L);
    if (shape->size[0] == 0 && lua_next(L, 1) != 0)
        jr_bad_argument(L, 1, "a list of numbers expected, got a map");
    lua_settop(L, top);
}

static void read_nested(lua_State *L, const struct jr_tensor *tensor, int dim, jr_int *next)
{
    if (dim == tensor->shape.dims) {
        jr_fill_at(&(struct jr_fill){tensor->data, 0, jr_check_element(L, -1, 1, tensor->dtype),
                                     tensor->dtype},
                   (*next)++);
        return;
    }
    jr_int size = tensor->shape.size[dim];
    if (!lua_istable(L, -1) || (jr_int)lua_rawlen(L, -1) != size)
        jr_bad_argument(L, 1, "every list at depth %d must have %lld items, as the first has",
                        dim + 1, size);
    jr_refuse_spare_keys(L, -1, 1);
    for (jr_int i = 1; i <= size; i++) {
        lua_rawgeti(L, -1, i);
        read_nested(L, tensor, dim + 1, next);
        lua_pop(L, 1);
    }
}

static int tensor_from(lua_State *L)
{
    luaL_checktype(L, 1, LUA_TTABLE);
    jr_refuse_spare_options(L, 4, NULL);
    enum jr_dtype dtype = jr_check_dtype(L, 2);
    const struct jr_device *device = jr_check_device(L, 3);
    struct jr_shape shape;
    measure_nesting(L, &shape);
    const struct jr_tensor *tensor = push_new(L, jr_cpu_device(), dtype, &shape);
    lua_pushvalue(L, 1);
    read_nested(L, tensor, 0, &(jr_int){0});
    push_as(L, lua_absindex(L, -2), device, dtype);
    return 1;
}

static int tensor_from_bytes(lua_State *L)
{
    size_t length;
    luaL_checktype(L, 1, LUA_TSTRING);
    jr_refuse_spare_options(L, 4, NULL);
    const char *bytes = lua_tolstring(L, 1, &length);
    enum jr_dtype dtype = jr_check_dtype(L, 2);
    size_t size = jr_dtype_size(dtype);
    if (length % size != 0)
        jr_bad_argument(L, 1, "%zu bytes are not a whole number of %s", length,
                        jr_dtype_names[dtype]);
    const struct jr_tensor *tensor =
        push_new(L, jr_check_device(L, 3), dtype, &(struct jr_shape){1, {(jr_int)(length / size)}});
    struct jr_error err;
    return jr_return_top(L, tensor->device->upload(tensor->data, bytes, length, &err), &err);
}

static int tensor_from_gzip(lua_State *L)
{
    const char *path = jr_check_c_string(L, 1);
    jr_refuse_spare_options(L, 2,
                            &(struct jr_tensor){.dtype = JR_UINT8, .device = jr_cpu_device()});
    struct jr_error err;
    if (jr_gzip_read(jr_push_tensor(L), path, &err))
        return 1;
    luaL_pushfail(L);
    lua_pushfstring(L, "cannot read %s: %s", path, err.text);
    return 2;
}

static int tensor_is_tensor(lua_State *L)
{
    lua_pushboolean(L, jr_test_handle(L, 1, &jr_tensor_type) != NULL);
    return 1;
}

static void refuse_dimension(lua_State *L)
{
    luaL_argcheck(L, lua_type(L, 2) != LUA_TNUMBER, 2,
                  "it takes no dimension; the size of one is :shape()[dim]");
}

static int tensor_shape(lua_State *L)
{
    const struct jr_shape *shape = &jr_check_tensor(L, 1)->shape;
    refuse_dimension(L);
    lua_createtable(L, shape->dims, 0);
    for (int dim = 0; dim < shape->dims; dim++) {
        lua_pushinteger(L, shape->size[dim]);
        lua_rawseti(L, -2, dim + 1);
    }
    return 1;
}

static int tensor_dtype(lua_State *L)
{
    lua_pushstring(L, jr_dtype_names[check_only_tensor(L)->dtype]);
    return 1;
}

static int tensor_device(lua_State *L)
{
    lua_pushstring(L, check_only_tensor(L)->device->name);
    return 1;
}

static int tensor_numel(lua_State *L)
{
    const struct jr_tensor *tensor = jr_check_tensor(L, 1);
    refuse_dimension(L);
    lua_pushinteger(L, tensor->count);
    return 1;
}

/* Whether arguments 2 and 3 could be positions in the first two dimensions. */
static bool could_be_positions(lua_State *L, const struct jr_tensor *tensor)
{
    for (int dim = 0; dim < 2; dim++) {
        lua_Integer position = lua_tointeger(L, 2 + dim);
        if (position < 1 || position > tensor->shape.size[dim])
            return false;
    }
    return true;
}

/* A number at `spare` would make argument 3 a second position, if the tensor has room for one. */
static jr_int check_position(lua_State *L, const struct jr_tensor *tensor, int spare)
{
    lua_Integer position = luaL_checkinteger(L, 2);
    int is_whole = 0;
    if (tensor->shape.dims > 1 && lua_type(L, spare) == LUA_TNUMBER)
        lua_tointegerx(L, 3, &is_whole);
    if (is_whole) {
        jr_refuse_written(L, spare, could_be_positions(L, tensor),
                          "it takes one flat position, and not one for each dimension; in a "
                          "matrix that is (row - 1) * columns + column");
    }
    if (position < 1 || position > tensor->count)
        jr_bad_argument(L, 2, "index %lld is out of range: the elements are 1 to %lld", position,
                        tensor->count);
    return position - 1;
}

static int tensor_get(lua_State *L)
{
    const struct jr_tensor *tensor = jr_check_tensor(L, 1);
    struct jr_number value;
    struct jr_error err;
    if (!jr_tensor_get(tensor, check_position(L, tensor, 3), &value, &err))
        jr_raise(L, &err);
    jr_push_element(L, value, tensor->dtype);
    return 1;
}

static int tensor_set(lua_State *L)
{
    const struct jr_tensor *tensor = jr_check_tensor(L, 1);
    jr_int index = check_position(L, tensor, 4);
    struct jr_number value = jr_check_element(L, 3, 3, tensor->dtype);
    jr_refuse_spare_options(L, 4, NULL);
    struct jr_error err;
    lua_settop(L, 1);
    return jr_return_top(L, jr_tensor_set(tensor, index, value, &err), &err);
}

static int tensor_fill(lua_State *L)
{
    const struct jr_tensor *tensor = jr_check_tensor(L, 1);
    struct jr_number value = jr_check_element(L, 2, 2, tensor->dtype);
    jr_refuse_spare_options(L, 3, tensor);
    struct jr_error err;
    lua_settop(L, 1);
    return jr_return_top(L, jr_tensor_fill(tensor, value, &err), &err);
}

static int tensor_totable(lua_State *L)
{
    const struct jr_tensor *tensor = push_as(L, 1, jr_cpu_device(), check_only_tensor(L)->dtype);
    luaL_argcheck(L, tensor->count <= INT_MAX, 1, "too many elements for a table");
    const struct jr_binary source = {.b = tensor->data, .dtype = tensor->dtype};
    lua_createtable(L, (int)tensor->count, 0);
    for (jr_int i = 0; i < tensor->count; i++) {
        jr_push_element(L, jr_operand_at(&source, i), tensor->dtype);
        lua_rawseti(L, -2, i + 1);
    }
    return 1;
}

static int tensor_tobytes(lua_State *L)
{
    const struct jr_tensor *tensor = push_as(L, 1, jr_cpu_device(), check_only_tensor(L)->dtype);
    lua_pushlstring(L, tensor->data, jr_tensor_bytes(tensor));
    return 1;
}

static int tensor_to(lua_State *L)
{
    const struct jr_tensor *tensor = jr_check_tensor(L, 1);
    const struct jr_device *device = tensor->device;
    enum jr_dtype dtype = tensor->dtype;
    bool has_device = false;
    bool has_dtype = false;
    for (int index = 2; index == 2 || index <= lua_gettop(L); index++) {
        const char *name = luaL_checkstring(L, index);
        if (strncmp(name, "cpu", 3) == 0 || strncmp(name, "cuda", 4) == 0) {
            const struct jr_device *named = jr_check_device(L, index);
            luaL_argcheck(L, !has_device || named == device, index, "it takes one device");
            device = named;
            has_device = true;
        } else {
            enum jr_dtype named = jr_check_dtype(L, index);
            luaL_argcheck(L, !has_dtype || named == dtype, index, "it takes one dtype");
            dtype = named;
            has_dtype = true;
        }
    }
    push_as(L, 1, device, dtype);
    return 1;
}

static int tensor_clone(lua_State *L)
{
    const struct jr_tensor *tensor = check_only_tensor(L);
    luaL_argcheck(L, !lua_isuserdata(L, 2), 2, "it takes no `out`; use out:copy_(source)");
    struct jr_error err;
    return jr_return_top(
        L, jr_tensor_copy(push_new(L, tensor->device, tensor->dtype, &tensor->shape), tensor, &err),
        &err);
}

static int tensor_copy(lua_State *L)
{
    const struct jr_tensor *tensor = jr_check_tensor(L, 1);
    const struct jr_tensor *source = jr_check_tensor(L, 2);
    struct jr_error err;
    bool done = jr_tensor_copy(tensor, source, &err);
    lua_settop(L, 1);
    return jr_return_top(L, done, &err);
}

static int tensor_view(lua_State *L)
{
    const struct jr_tensor *tensor = jr_check_tensor(L, 1);
    struct jr_shape shape;
    struct jr_error err;
    jr_check_shape(L, 2, &shape);
    /* Any other size than -1 fails by itself if more were meant. */
    if (!lua_istable(L, 2) && lua_type(L, 3) == LUA_TNUMBER)
        jr_refuse_written(L, 3, shape.size[0] == -1,
                          "the sizes go in one list, as in :view { -1, 3 }");
    jr_refuse_spare_options(L, 3, tensor);
    return jr_return_top(L, jr_tensor_view(jr_push_tensor(L), tensor, shape, &err), &err);
}

static int tensor_rows(lua_State *L)
{
    const struct jr_tensor *tensor = jr_check_tensor(L, 1);
    lua_Integer first = luaL_checkinteger(L, 2);
    lua_Integer count = luaL_checkinteger(L, 3);
    luaL_argcheck(L, first >= 1, 2, "rows count from 1");
    if (jr_is_factor(L, 4))
        jr_refuse_written(L, 4, false, "it takes (first, count), and no step");
    jr_refuse_spare_options(L, 4, NULL);
    struct jr_error err;
    return jr_return_top(L, jr_tensor_narrow(jr_push_tensor(L), tensor, first - 1, count, &err),
                         &err);
}

static int tensor_tostring(lua_State *L)
{
    lua_pushfstring(L, "tensor(%s)", jr_tensor_text(jr_check_tensor(L, 1)).text);
    return 1;
}

static int tensor_collect(lua_State *L)
{
    jr_tensor_release(&((struct jr_tensor_handle *)jr_check_handle(L, 1, &jr_tensor_type))->tensor);
    return 0;
}

int jr_open_tensor(lua_State *L)
{
    static const luaL_Reg metamethods[] = {
        {"__gc", tensor_collect}, {"__tostring", tensor_tostring}, {NULL, NULL}};
    static const luaL_Reg methods[] = {
        {"shape", tensor_shape}, {"dtype", tensor_dtype},     {"device", tensor_device},
        {"numel", tensor_numel}, {"get", tensor_get},         {"set", tensor_set},
        {"fill", tensor_fill},   {"totable", tensor_totable}, {"tobytes", tensor_tobytes},
        {"to", tensor_to},       {"clone", tensor_clone},     {"copy_", tensor_copy},
        {"view", tensor_view},   {"rows", tensor_rows},       {NULL, NULL},
    };
    static const luaL_Reg functions[] = {
        {"zeros", tensor_zeros},
        {"ones", tensor_ones},
        {"from", tensor_from},
        {"from_bytes", tensor_from_bytes},
        {"from_gzip", tensor_from_gzip},
        {"is_tensor", tensor_is_tensor},
        {NULL, NULL},
    };
    luaL_newmetatable(L, jr_tensor_type.name);
    luaL_setfuncs(L, metamethods, 0);
    luaL_newlib(L, methods);
    jr_add_tensor_methods(L);
    lua_setfield(L, -2, "__index");
    luaL_newlib(L, functions);
    jr_add_tensor_functions(L);
    return 1;
}
