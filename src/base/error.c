#include "base/error.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

void jr_error_set(struct jr_error *err, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(err->text, sizeof err->text, format, arguments);
    va_end(arguments);
}

void jr_error_append(struct jr_error *err, const char *format, ...)
{
    size_t used = strlen(err->text);
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(err->text + used, sizeof err->text - used, format, arguments);
    va_end(arguments);
}
