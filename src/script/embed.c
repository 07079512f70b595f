/* A build tool: `embed OUTPUT.c FOLDER FILE...` compiles Lua files into the table of library.h.
 * A file outside FOLDER becomes a module that is named by its path, and gives its text. */
#include <lauxlib.h>
#include <lua.h>
#include <stdbool.h>
#include <stdio.h>
#include <string.h>

static int write_bytes(lua_State *L, const void *bytes, size_t length, void *out)
{
    (void)L;
    for (size_t i = 0; i < length; i++)
        fprintf(out, "%d,%s", ((const unsigned char *)bytes)[i], i % 32 == 31 ? "\n" : "");
    return 0;
}

static bool is_text(const char *file)
{
    return strncmp(file, "../", 3) == 0;
}

/* Compiles from memory, so that tracebacks name "jobrun/x.lua" and not a path of the build machine.
 */
static void write_code(lua_State *L, FILE *out, const char *folder, const char *file)
{
    FILE *in = fopen(lua_pushfstring(L, "%s/%s", folder, file), "rb");
    if (in == NULL) {
        luaL_error(L, "cannot read %s", file);
        return;
    }
    luaL_Buffer source;
    luaL_buffinit(L, &source);
    for (int byte; (byte = fgetc(in)) != EOF;)
        luaL_addchar(&source, (char)byte);
    fclose(in);
    luaL_pushresult(&source);
    if (is_text(file))
        lua_pushfstring(L, "return [=====[%s]=====]", lua_tostring(L, -1));
    size_t length;
    const char *text = lua_tolstring(L, -1, &length);
    if (luaL_loadbufferx(L, text, length, lua_pushfstring(L, "=%s", file), "t") != LUA_OK)
        lua_error(L);
    lua_dump(L, write_bytes, out, 0);
}

static int write_library(lua_State *L)
{
    FILE *out = lua_touserdata(L, 1);
    char **argv = lua_touserdata(L, 2);
    fputs("#include \"script/library.h\"\n", out);
    for (int i = 3; argv[i] != NULL; i++) {
        fprintf(out, "static const unsigned char code%d[] = {\n", i);
        write_code(L, out, argv[2], argv[i]);
        fputs("};\n", out);
        lua_settop(L, 2);
    }
    fputs("const struct jr_module jr_library[] = {\n", out);
    for (int i = 3; argv[i] != NULL; i++) {
        lua_pushlstring(L, argv[i], strlen(argv[i]) - strlen(".lua"));
        const char *name = luaL_gsub(L, luaL_gsub(L, lua_tostring(L, -1), "/init", ""), "/", ".");
        fprintf(out, "{\"%s\", code%d, sizeof code%d},\n", is_text(argv[i]) ? argv[i] : name, i, i);
        lua_settop(L, 2);
    }
    fputs("{0}};\n", out);
    return 0;
}

int main(int argc, char **argv)
{
    FILE *out = argc > 3 ? fopen(argv[1], "w") : NULL;
    if (out == NULL) {
        fputs("usage: embed OUTPUT.c FOLDER FILE...\n", stderr);
        return 2;
    }
    lua_State *L = luaL_newstate();
    lua_pushcfunction(L, write_library);
    lua_pushlightuserdata(L, out);
    lua_pushlightuserdata(L, argv);
    int status = lua_pcall(L, 2, 0, 0);
    if (status != LUA_OK)
        fprintf(stderr, "%s\n", lua_tostring(L, -1));
    lua_close(L);
    if (fclose(out) != 0 || status != LUA_OK) {
        remove(argv[1]);
        return 1;
    }
    return 0;
}
