#include "script/bindings.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

void jr_raise(lua_State *L, const struct jr_error *err)
{
    lua_Debug frame;
    bool is_named = lua_getstack(L, 0, &frame) && lua_getinfo(L, "n", &frame) && frame.name != NULL;
    /* A message that opens with the name needn't have it twice. */
    is_named = is_named && strncmp(err->text, frame.name, strlen(frame.name)) != 0;
    luaL_error(L, "%s%s%s", is_named ? frame.name : "", is_named ? ": " : "", err->text);
    abort();
}

void jr_bad_argument(lua_State *L, int index, const char *format, ...)
{
    char text[512];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    luaL_argerror(L, index, text);
    abort();
}

int jr_return_failure(lua_State *L, const struct jr_error *err)
{
    luaL_pushfail(L);
    lua_pushstring(L, err->text);
    return 2;
}

int jr_return_outcome(lua_State *L, bool done, const struct jr_error *err)
{
    lua_pushboolean(L, done);
    return done ? 1 : jr_return_failure(L, err);
}

const char *jr_check_c_string(lua_State *L, int index)
{
    size_t length;
    const char *text = luaL_checklstring(L, index, &length);
    luaL_argcheck(L, strlen(text) == length, index, "it contains a zero byte");
    return text;
}

lua_Number jr_number_field(lua_State *L, int index, const char *name)
{
    if (lua_getfield(L, index, name) != LUA_TNUMBER)
        jr_bad_argument(L, index, "'%s' must be a number, not %s", name, luaL_typename(L, -1));
    lua_Number value = lua_tonumber(L, -1);
    lua_pop(L, 1);
    return value;
}

lua_Integer jr_integer_field(lua_State *L, int index, const char *name)
{
    int is_integer;
    lua_getfield(L, index, name);
    lua_Integer value = lua_tointegerx(L, -1, &is_integer);
    if (!is_integer)
        jr_bad_argument(L, index, "'%s' must be an integer", name);
    lua_pop(L, 1);
    return value;
}

bool jr_boolean_field(lua_State *L, int index, const char *name)
{
    int type = lua_getfield(L, index, name);
    if (type != LUA_TNIL && type != LUA_TBOOLEAN)
        jr_bad_argument(L, index, "'%s' must be true or false", name);
    bool value = lua_toboolean(L, -1);
    lua_pop(L, 1);
    return value;
}

void jr_set_integer(lua_State *L, const char *name, lua_Integer value)
{
    lua_pushinteger(L, value);
    lua_setfield(L, -2, name);
}

void jr_set_number(lua_State *L, const char *name, lua_Number value)
{
    lua_pushnumber(L, value);
    lua_setfield(L, -2, name);
}

void jr_set_boolean(lua_State *L, const char *name, bool value)
{
    lua_pushboolean(L, value);
    lua_setfield(L, -2, name);
}

void jr_set_string(lua_State *L, const char *name, const char *value)
{
    lua_pushstring(L, value);
    lua_setfield(L, -2, name);
}

void jr_check_fields(lua_State *L, int index, const char *const *names)
{
    luaL_checktype(L, index, LUA_TTABLE);
    for (lua_pushnil(L); lua_next(L, index) != 0; lua_pop(L, 1)) {
        const char *const *name = names;
        while (*name != NULL &&
               (lua_type(L, -2) != LUA_TSTRING || strcmp(*name, lua_tostring(L, -2)) != 0))
            name++;
        if (*name != NULL)
            continue;
        struct jr_error err;
        jr_error_set(&err, "unknown field '%s'; there are", luaL_tolstring(L, -2, NULL));
        for (name = names; *name != NULL; name++)
            jr_error_append(&err, "%s %s", name == names ? "" : ",", *name);
        jr_bad_argument(L, index, "%.400s", err.text);
    }
}

void jr_define_handle(lua_State *L, const struct jr_handle_type *type, const luaL_Reg *methods)
{
    luaL_newmetatable(L, type->name);
    lua_newtable(L);
    luaL_setfuncs(L, methods, 0);
    lua_getfield(L, -1, "close");
    lua_setfield(L, -3, "__gc");
    lua_pushvalue(L, -1);
    lua_setfield(L, -3, "__index");
    lua_setfield(L, -3, "methods");
    lua_pop(L, 1);
}

void *jr_push_handle(lua_State *L, const struct jr_handle_type *type)
{
    const struct jr_handle_type **handle =
        memset(lua_newuserdatauv(L, type->size, 0), 0, type->size);
    *handle = type;
    luaL_setmetatable(L, type->name);
    return handle;
}

void jr_wrong_handle(lua_State *L, int index, const struct jr_handle_type *type)
{
    jr_bad_argument(L, index, "%s expected, got %s%s", type->name, luaL_typename(L, index),
                    index == 1 ? "; a method is called with a colon" : "");
}
