/* Preloaded, it makes an MPI whose MPI_Finalize hangs. Its version is LIBRARY_VERSION. */
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

int MPI_Finalize(void);
int MPI_Get_library_version(char *text, int *length);

int MPI_Finalize(void)
{
    for (;;)
        pause();
}

int MPI_Get_library_version(char *text, int *length)
{
    const char *version = getenv("LIBRARY_VERSION");
    *length = snprintf(text, 256, "%s", version != NULL ? version : "unknown");
    return 0;
}
