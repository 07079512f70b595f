/* jobrun.tensor: arithmetic, and the kernels for training. */
#include "base/numbers.h"
#include "script/spare_arguments.h"
#include "script/tensor_handle.h"
#include "tensor/ops.h"

/* Element-wise methods and reductions are closures over their operation. */
static int operation(lua_State *L)
{
    return (int)lua_tointeger(L, lua_upvalueindex(1));
}

/* Whether argument `index` of an in-place method reads as an `out`, a factor or another operand. */
static bool asks_for_more(lua_State *L, int index)
{
    if (lua_rawequal(L, 1, index))
        return false;
    const struct jr_tensor_handle *spare = jr_test_handle(L, index, &jr_tensor_type);
    if (spare != NULL)
        return spare->tensor.count == jr_check_tensor(L, 1)->count;
    return jr_is_factor(L, index) || lua_istable(L, index);
}

/* Pushes the tensor that takes the result: argument `index`, unless the method works in place. */
static struct jr_tensor *push_result(lua_State *L, int index)
{
    jr_refuse_spare_options(L, index + 1, jr_check_tensor(L, 1));
    if (jr_is_factor(L, index + 1))
        jr_refuse_written(L, index + 1, false, "it takes no factor after `out`");
    if (!lua_toboolean(L, lua_upvalueindex(2)))
        return jr_push_output(L, index);
    if (asks_for_more(L, index)) {
        jr_refuse_written(L, index, false,
                          "it works in place, and takes no `out`, factor or further operand");
    }
    return jr_push_output(L, 1);
}

static int tensor_unary(lua_State *L)
{
    const struct jr_tensor *in = jr_check_tensor(L, 1);
    struct jr_error err;
    return jr_return_top(L, jr_tensor_unary(operation(L), push_result(L, 2), in, &err), &err);
}

static int tensor_binary(lua_State *L)
{
    const struct jr_tensor *a = jr_check_tensor(L, 1);
    const struct jr_tensor *b = lua_isuserdata(L, 2) ? jr_check_tensor(L, 2) : NULL;
    if (b == NULL && lua_type(L, 2) != LUA_TNUMBER)
        luaL_typeerror(L, 2, "tensor or number");
    struct jr_number scalar =
        b == NULL ? jr_check_element(L, 2, 2, a->dtype) : (struct jr_number){0};
    struct jr_error err;
    return jr_return_top(L, jr_tensor_binary(operation(L), push_result(L, 3), a, b, scalar, &err),
                         &err);
}

static int tensor_reduce(lua_State *L)
{
    const struct jr_tensor *in = jr_check_tensor(L, 1);
    enum jr_reduce_op op = operation(L);
    struct jr_error err;
    jr_refuse_spare_options(L, 4, NULL);
    if (lua_isboolean(L, 4) && lua_toboolean(L, 4))
        jr_refuse_written(L, 4, false, "it takes no `keepdim`; use :view on the result");
    if (lua_isnoneornil(L, 2)) {
        luaL_argcheck(L, !lua_toboolean(L, 3), 3,
                      "without a dimension it returns a number, and takes no `out` or options");
        struct jr_number result;
        if (!jr_tensor_reduce_all(op, in, &result, &err))
            jr_raise(L, &err);
        jr_push_element(L, result, op == JR_REDUCE_ARGMAX ? JR_INT64 : in->dtype);
        return 1;
    }
    lua_Integer dim = luaL_checkinteger(L, 2);
    if (dim < 1 || dim > in->shape.dims)
        jr_bad_argument(L, 2, "shape %s has no dimension %lld; they count from 1",
                        jr_shape_text(&in->shape).text, dim);
    return jr_return_top(L, jr_tensor_reduce(op, jr_push_output(L, 3), in, (int)dim - 1, &err),
                         &err);
}

static int tensor_mean(lua_State *L)
{
    const struct jr_tensor *in = jr_check_tensor(L, 1);
    luaL_argcheck(L, lua_isnoneornil(L, 2) && !lua_toboolean(L, 3), 2,
                  "the mean is over all elements; along a dimension, divide :sum(dim)");
    struct jr_number sum;
    struct jr_error err;
    if (!jr_tensor_reduce_all(JR_REDUCE_SUM, in, &sum, &err))
        jr_raise(L, &err);
    lua_pushnumber(L, (jr_is_floating(in->dtype) ? sum.real : (double)sum.integer) /
                          (double)in->count);
    return 1;
}

static int tensor_gather_rows(lua_State *L)
{
    const struct jr_tensor *in = jr_check_tensor(L, 1);
    const struct jr_tensor *indices = jr_check_tensor(L, 2);
    jr_refuse_spare_options(L, 4, in);
    struct jr_error err;
    return jr_return_top(L, jr_tensor_gather_rows(jr_push_output(L, 3), in, indices, &err), &err);
}

static int randomise(lua_State *L, bool is_normal)
{
    const struct jr_tensor *tensor = jr_check_tensor(L, 1);
    jr_uint seed = (jr_uint)luaL_checkinteger(L, 2);
    double first = luaL_optnumber(L, 3, 0);
    double second = luaL_optnumber(L, 4, 1);
    /* PyTorch's uniform_(0, 1) would fill it with ones. */
    luaL_argcheck(L, is_normal || first < 1 || !lua_isnoneornil(L, 4), 3,
                  "`low` is not below `high`, which is 1; it takes (seed, low, high)");
    jr_refuse_spare_options(L, 5, tensor);
    struct jr_error err;
    lua_settop(L, 1);
    return jr_return_top(L,
                         jr_tensor_randomise(tensor, seed, is_normal, first,
                                             is_normal ? second : second - first, &err),
                         &err);
}

static int tensor_uniform(lua_State *L)
{
    return randomise(L, false);
}

static int tensor_normal(lua_State *L)
{
    return randomise(L, true);
}

static int tensor_randperm(lua_State *L)
{
    lua_Integer count = luaL_checkinteger(L, 1);
    jr_uint seed = (jr_uint)luaL_checkinteger(L, 2);
    jr_refuse_spare_options(L, 3,
                            &(struct jr_tensor){.dtype = JR_INT64, .device = jr_cpu_device()});
    struct jr_error err;
    return jr_return_top(L, jr_tensor_permutation(jr_push_tensor(L), count, seed, &err), &err);
}

/* Pushes the field `out` of the options at `index`, or an unset tensor. */
static struct jr_tensor *push_output_field(lua_State *L, int index)
{
    if (lua_getfield(L, index, "out") != LUA_TNIL &&
        jr_test_handle(L, -1, &jr_tensor_type) == NULL) {
        jr_bad_argument(L, index, "'out' must be a tensor, not %s", luaL_typename(L, -1));
    }
    return jr_push_output(L, lua_gettop(L));
}

static void refuse_after_options(lua_State *L, int index, const struct jr_tensor *in)
{
    luaL_argcheck(L, !lua_isuserdata(L, index), index, "`out` goes in the table of options");
    jr_refuse_spare_options(L, index, in);
}

static int tensor_matmul(lua_State *L)
{
    const struct jr_tensor *a = jr_check_tensor(L, 1);
    const struct jr_tensor *b = jr_check_tensor(L, 2);
    refuse_after_options(L, 4, a);
    if (lua_isnoneornil(L, 3)) {
        lua_settop(L, 2);
        lua_newtable(L);
    }
    jr_check_fields(L, 3,
                    (const char *[]){"out", "transpose_a", "transpose_b", "accumulate", NULL});
    struct jr_matmul_options options = {jr_boolean_field(L, 3, "transpose_a"),
                                        jr_boolean_field(L, 3, "transpose_b"),
                                        jr_boolean_field(L, 3, "accumulate")};
    struct jr_error err;
    return jr_return_top(L, jr_tensor_matmul(push_output_field(L, 3), a, b, options, &err), &err);
}

/* A negative `fallback` makes the field required. */
static void read_pair_field(lua_State *L, const char *name, jr_int fallback, jr_int pair[2])
{
    int type = lua_getfield(L, 2, name);
    int is_valid = type == LUA_TNUMBER || (type == LUA_TNIL && fallback >= 0) ||
                   (type == LUA_TTABLE && lua_rawlen(L, -1) == 2);
    for (int side = 0; side < 2 && is_valid; side++) {
        if (type == LUA_TTABLE) {
            lua_rawgeti(L, -1, side + 1);
        } else {
            lua_pushvalue(L, -1);
        }
        pair[side] = type == LUA_TNIL ? fallback : lua_tointegerx(L, -1, &is_valid);
        lua_pop(L, 1);
    }
    if (!is_valid)
        jr_bad_argument(L, 2, "'%s' must be an integer or {height, width}", name);
    if (type == LUA_TTABLE)
        jr_refuse_spare_keys(L, -1, 2);
    lua_pop(L, 1);
}

static void read_patch_options(lua_State *L, bool with_size, struct jr_patch_options *options)
{
    static const char *const names[] = {"output_size", "kernel_size", "stride",
                                        "padding",     "out",         NULL};
    refuse_after_options(L, 3, jr_check_tensor(L, 1));
    jr_check_fields(L, 2, with_size ? names : names + 1);
    read_pair_field(L, "kernel_size", -1, options->kernel);
    read_pair_field(L, "stride", 1, options->stride);
    read_pair_field(L, "padding", 0, options->padding);
}

static int tensor_unfold(lua_State *L)
{
    const struct jr_tensor *images = jr_check_tensor(L, 1);
    struct jr_patch_options options;
    read_patch_options(L, false, &options);
    struct jr_error err;
    return jr_return_top(L, jr_tensor_unfold(push_output_field(L, 2), images, &options, &err),
                         &err);
}

static int tensor_fold(lua_State *L)
{
    const struct jr_tensor *columns = jr_check_tensor(L, 1);
    struct jr_patch_options options;
    jr_int size[2];
    read_patch_options(L, true, &options);
    read_pair_field(L, "output_size", -1, size);
    struct jr_error err;
    return jr_return_top(L, jr_tensor_fold(push_output_field(L, 2), columns, size, &options, &err),
                         &err);
}

static int tensor_cross_entropy(lua_State *L)
{
    const struct jr_tensor *logits = jr_check_tensor(L, 1);
    const struct jr_tensor *labels = jr_check_tensor(L, 2);
    luaL_argcheck(L, !lua_toboolean(L, 4), 4,
                  "it gives the plain mean, and takes no weights, smoothing or other options");
    double loss;
    struct jr_error err;
    if (!jr_tensor_cross_entropy(&loss, jr_push_output(L, 3), logits, labels, &err))
        jr_raise(L, &err);
    lua_pushnumber(L, loss);
    lua_insert(L, -2);
    return 2;
}

static int tensor_adamw(lua_State *L)
{
    const struct jr_tensor *tensors[4];
    for (int i = 0; i < 4; i++)
        tensors[i] = jr_check_tensor(L, i + 1);
    jr_refuse_spare_options(L, 6, NULL);
    jr_check_fields(L, 5,
                    (const char *[]){"lr", "beta1", "beta2", "eps", "weight_decay", "step", NULL});
    struct jr_adamw_options options = {
        .lr = jr_number_field(L, 5, "lr"),
        .beta1 = jr_number_field(L, 5, "beta1"),
        .beta2 = jr_number_field(L, 5, "beta2"),
        .epsilon = jr_number_field(L, 5, "eps"),
        .weight_decay = jr_number_field(L, 5, "weight_decay"),
        .step = jr_integer_field(L, 5, "step"),
    };
    struct jr_error err;
    lua_pushvalue(L, 1);
    return jr_return_top(L, jr_tensor_adamw(tensors, &options, &err), &err);
}

/* `names` is indexed by operation. With `in_place_too`, each also gets a twin that ends in "_". */
static void add_family(lua_State *L, lua_CFunction function, const char *const *names, size_t count,
                       bool in_place_too)
{
    for (size_t op = 0; op < count; op++) {
        for (int in_place = 0; in_place <= in_place_too; in_place++) {
            lua_pushfstring(L, "%s%s", names[op], in_place ? "_" : "");
            lua_pushinteger(L, (lua_Integer)op);
            lua_pushboolean(L, in_place);
            lua_pushcclosure(L, function, 2);
            lua_rawset(L, -3);
        }
    }
}

void jr_add_tensor_methods(lua_State *L)
{
    static const char *const unary[JR_UNARY_OPS] = {"exp", "log", "sqrt", "tanh", "abs"};
    static const char *const binary[JR_BINARY_OPS] = {
        "add", "sub", "mul", "div", "minimum", "maximum", "eq", "where_positive"};
    static const char *const reductions[] = {"sum", "min", "max", "argmax"};
    static const luaL_Reg methods[] = {
        {"mean", tensor_mean},
        {"gather_rows", tensor_gather_rows},
        {"uniform_", tensor_uniform},
        {"normal_", tensor_normal},
        {NULL, NULL},
    };
    add_family(L, tensor_unary, unary, JR_LENGTH(unary), true);
    add_family(L, tensor_binary, binary, JR_LENGTH(binary), true);
    add_family(L, tensor_reduce, reductions, JR_LENGTH(reductions), false);
    luaL_setfuncs(L, methods, 0);
}

void jr_add_tensor_functions(lua_State *L)
{
    static const luaL_Reg functions[] = {
        {"randperm", tensor_randperm},
        {"matmul", tensor_matmul},
        {"unfold", tensor_unfold},
        {"fold", tensor_fold},
        {"cross_entropy", tensor_cross_entropy},
        {"adamw_", tensor_adamw},
        {NULL, NULL},
    };
    luaL_setfuncs(L, functions, 0);
}
