/* Passes a text from rank 0 to the others through the launcher's PMIx server. */
#pragma once

#include "base/error.h"

/* Rank 0 gives `text`, and the others NULL. The result lasts. PMIx starts threads, so this is for a
 * process that forks no ranks. */
const char *jr_pmix_share(const char *text, struct jr_error *err);
