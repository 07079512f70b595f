#include "script/spare_arguments.h"

#include <string.h>

/* Pushes the module, its function of this name, and that function's first two arguments. */
static void prepare_call(lua_State *L, const char *name, int index, const char *message)
{
    luaL_checkstack(L, 6, NULL);
    lua_getglobal(L, "require");
    lua_pushliteral(L, "jobrun.internal.base.spare_argument");
    lua_call(L, 1, 1);
    lua_getfield(L, -1, name);
    lua_pushinteger(L, index);
    lua_pushstring(L, message);
}

bool jr_is_written(lua_State *L, int index, bool is_suspect, const char *message, int level)
{
    prepare_call(L, "is_written", index, message);
    lua_pushboolean(L, is_suspect);
    lua_pushinteger(L, level);
    lua_call(L, 4, 1);
    bool is_written = lua_toboolean(L, -1);
    lua_pop(L, 2);
    return is_written;
}

void jr_refuse_written(lua_State *L, int index, bool is_suspect, const char *message)
{
    luaL_argcheck(L, !jr_is_written(L, index, is_suspect, message, 1), index, message);
}

void jr_warn_of_spare(lua_State *L, int index, const char *message)
{
    prepare_call(L, "warn_of", index, message);
    lua_call(L, 2, 0);
    lua_pop(L, 1);
}

bool jr_has_keys(lua_State *L, int index)
{
    lua_pushnil(L);
    if (lua_next(L, index) == 0)
        return false;
    lua_pop(L, 2);
    return true;
}

static bool names_another_kind(const char *name, const struct jr_tensor *result)
{
    enum jr_dtype dtype;
    struct jr_error err;
    if (jr_dtype_find(name, &dtype, &err))
        return dtype != result->dtype;
    bool is_device =
        strcmp(name, "cpu") == 0 || strcmp(name, "cuda") == 0 || strncmp(name, "cuda:", 5) == 0;
    return is_device && jr_device_find(name, &err) != result->device;
}

void jr_refuse_spare_options(lua_State *L, int first, const struct jr_tensor *result)
{
    for (int index = first; index <= lua_gettop(L); index++) {
        int type = lua_type(L, index);
        if (type == LUA_TTABLE && jr_has_keys(L, index))
            jr_refuse_written(L, index, false, "it takes no table here, and would ignore this one");
        if (type == LUA_TSTRING && result != NULL &&
            names_another_kind(lua_tostring(L, index), result)) {
            jr_bad_argument(L, index, "it takes no dtype or device; convert with :to(\"%.20s\")",
                            lua_tostring(L, index));
        }
    }
}

/* Whether the key below the top is from 1 to `length`, or the count that table.pack adds. */
static bool is_list_key(lua_State *L, lua_Integer length)
{
    if (lua_type(L, -2) == LUA_TSTRING)
        return strcmp(lua_tostring(L, -2), "n") == 0 && lua_tointeger(L, -1) == length;
    lua_Integer key = lua_tointeger(L, -2);
    return key >= 1 && key <= length;
}

void jr_refuse_spare_keys(lua_State *L, int index, int argument)
{
    index = lua_absindex(L, index);
    lua_Integer length = (lua_Integer)lua_rawlen(L, index);
    luaL_checkstack(L, 4, NULL);
    for (lua_pushnil(L); lua_next(L, index) != 0; lua_pop(L, 1)) {
        if (!is_list_key(L, length)) {
            jr_bad_argument(L, argument,
                            "a list from 1 without holes expected, but it has the key '%.80s'",
                            luaL_tolstring(L, -2, NULL));
        }
    }
}

bool jr_is_factor(lua_State *L, int index)
{
    return lua_type(L, index) == LUA_TNUMBER && lua_tonumber(L, index) != 1;
}
