/* The C modules that Lua can require, and what their bindings share. lua/meta describes them. */
#pragma once

#include <lauxlib.h>
#include <lua.h>

#include "comm/comm.h"

int jr_open_control(lua_State *L);
int jr_open_comm(lua_State *L);
int jr_open_cuda(lua_State *L);
int jr_open_json(lua_State *L);
int jr_open_local_ranks(lua_State *L);
int jr_open_net(lua_State *L);
int jr_open_network(lua_State *L);
int jr_open_process(lua_State *L);
int jr_open_python(lua_State *L);
int jr_open_rank(lua_State *L);
int jr_open_raw(lua_State *L);
int jr_open_sandbox(lua_State *L);
int jr_open_supervisor(lua_State *L);
int jr_open_system(lua_State *L);
int jr_open_tensor(lua_State *L);
int jr_open_yaml(lua_State *L);

/* Makes them, and the Lua library, available to `require`. */
void jr_install_modules(lua_State *L);

/* Raises the error, after the running function's name and the place of its caller. */
_Noreturn void jr_raise(lua_State *L, const struct jr_error *err);

/* Raises an error about argument `index`. */
__attribute__((format(printf, 3, 4))) _Noreturn void jr_bad_argument(lua_State *L, int index,
                                                                     const char *format, ...);

/* Returns nil and the error's text to Lua. */
int jr_return_failure(lua_State *L, const struct jr_error *err);

/* Returns true, or that. */
int jr_return_outcome(lua_State *L, bool done, const struct jr_error *err);

/* A string that C can take: one without a zero byte. */
const char *jr_check_c_string(lua_State *L, int index);

/* Fields of the table at `index`, which is positive. They raise on a wrong type; a boolean may be
 * absent. */
lua_Number jr_number_field(lua_State *L, int index, const char *name);
lua_Integer jr_integer_field(lua_State *L, int index, const char *name);
bool jr_boolean_field(lua_State *L, int index, const char *name);

/* Set a field of the table on top of the stack. */
void jr_set_integer(lua_State *L, const char *name, lua_Integer value);
void jr_set_number(lua_State *L, const char *name, lua_Number value);
void jr_set_boolean(lua_State *L, const char *name, bool value);
void jr_set_string(lua_State *L, const char *name, const char *value);

/* Raises on a key of that table which is not among `names`, a list that ends in NULL. */
void jr_check_fields(lua_State *L, int index, const char *const *names);

/* A handle starts with the address of its type. Checking that costs a tenth of luaL_checkudata,
 * which would be most of a small collective. */
struct jr_handle_type {
    const char *name;
    size_t size;
};

/* Makes its metatable, and gives the module on top the `methods`. The method `close` also runs when
 * one is collected. */
void jr_define_handle(lua_State *L, const struct jr_handle_type *type, const luaL_Reg *methods);

void *jr_push_handle(lua_State *L, const struct jr_handle_type *type);

static inline void *jr_test_handle(lua_State *L, int index, const struct jr_handle_type *type)
{
    const struct jr_handle_type **handle = lua_touserdata(L, index);
    return handle != NULL && lua_rawlen(L, index) == type->size && *handle == type ? handle : NULL;
}

_Noreturn void jr_wrong_handle(lua_State *L, int index, const struct jr_handle_type *type);

static inline void *jr_check_handle(lua_State *L, int index, const struct jr_handle_type *type)
{
    void *handle = jr_test_handle(L, index, type);
    if (handle == NULL)
        jr_wrong_handle(L, index, type);
    return handle;
}

/* bind_comm.c */
struct jr_comm *jr_check_comm(lua_State *L, int index);
