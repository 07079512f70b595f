/* Tensors, and the things that describe them, as Lua values. */
#pragma once

#include "script/bindings.h"

struct jr_tensor_handle {
    const struct jr_handle_type *type;
    struct jr_tensor tensor;
};

extern const struct jr_handle_type jr_tensor_type;

/* Pushes an unset tensor. The collector owns whatever is put in it. */
struct jr_tensor *jr_push_tensor(lua_State *L);

static inline struct jr_tensor *jr_check_tensor(lua_State *L, int index)
{
    struct jr_tensor_handle *handle = jr_check_handle(L, index, &jr_tensor_type);
    if (handle->tensor.storage == NULL)
        jr_bad_argument(L, index, "the tensor has been collected");
    return &handle->tensor;
}

/* Pushes the tensor at `index` or, if that is nil, an unset one. */
struct jr_tensor *jr_push_output(lua_State *L, int index);

/* Returns the value on top of the stack to Lua, or raises. */
int jr_return_top(lua_State *L, bool done, const struct jr_error *err);

void jr_check_shape(lua_State *L, int index, struct jr_shape *shape);

/* Nil gives float32, and the CPU. */
enum jr_dtype jr_check_dtype(lua_State *L, int index);
const struct jr_device *jr_check_device(lua_State *L, int index);

/* The value at `index`, which must be a number that `dtype` holds; errors blame `argument`. */
struct jr_number jr_check_element(lua_State *L, int index, int argument, enum jr_dtype dtype);
void jr_push_element(lua_State *L, struct jr_number value, enum jr_dtype dtype);

/* bind_tensor_ops.c: add to the table on top of the stack. */
void jr_add_tensor_methods(lua_State *L);
void jr_add_tensor_functions(lua_State *L);
