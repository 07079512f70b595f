/* Shows a rank's output on jobrun's terminal, where its bars must neither wipe out their label nor
 * draw over what others have written. A zeroed struct is a new one. */
#pragma once

#include "supervisor/console.h"

struct jr_drawing {
    int own_rows; /* above the cursor */
    bool row_has_text;
    bool is_redrawing; /* this row */
    bool hides_cursor;
};

/* `text` has no newline before its end. */
void jr_drawing_show(struct jr_drawing *drawing, enum jr_channel channel, const void *writer,
                     const char *label, const char *text, size_t length);

/* A rank that is killed can't give the cursor back. */
void jr_drawing_end(struct jr_drawing *drawing, enum jr_channel channel);

size_t jr_label_width(const char *label);
