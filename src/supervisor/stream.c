#include "supervisor/stream.h"

#include <errno.h>
#include <string.h>
#include <unistd.h>

#include "base/numbers.h"
#include "os/descriptors.h"

#define MARK_LENGTH (sizeof JR_SHOW_MARK - 1)
/* A longer line is passed on in pieces, between which another rank's line may come. */
#define LONGEST_LINE JR_MIB
#define TAIL_BYTES (16 * JR_KIB)
#define TRACEBACK "Traceback (most recent call last)"

/* What one read adds to the log, to be written in one call. */
static struct jr_buffer for_log;

static bool hold(struct jr_stream *stream, struct jr_buffer *buffer, const char *text,
                 size_t length)
{
    bool is_held = jr_buffer_append(buffer, text, length);
    if (!is_held && stream->logs != NULL)
        jr_logs_note_error(stream->logs, stream->log_index, ENOMEM);
    return is_held;
}

static void flush_log(struct jr_stream *stream)
{
    if (stream->logs != NULL)
        jr_logs_write(stream->logs, stream->log_index, for_log.data, for_log.length);
    for_log.length = 0;
}

/* On a terminal a carriage return would wipe out the label, so each one gets it again. */
static void show_labelled(struct jr_stream *stream, const char *label, const char *text,
                          size_t length)
{
    const char *lead = jr_console_continues(stream->channel, stream) ? "" : label;
    const char *end = text + length;
    if (*label != '\0' && jr_console_is_terminal(stream->channel)) {
        for (const char *at; (at = memchr(text, '\r', (size_t)(end - text))) != NULL &&
                             at + 1 < end && at[1] != '\n';
             text = at + 1) {
            jr_console_write(stream->channel, stream, lead, text, (size_t)(at + 1 - text));
            lead = label;
        }
    }
    jr_console_write(stream->channel, stream, lead, text, (size_t)(end - text));
}

/* Passes on what is new of the line so far. */
static void pass_on(struct jr_stream *stream, const char *line, size_t length)
{
    hold(stream, &for_log, line + stream->logged, length - stream->logged);
    if (stream->is_shown || stream->line_is_marked) {
        /* If another writer cut in, the line is shown again from its start. */
        size_t from = jr_console_continues(stream->channel, stream) ? stream->shown : 0;
        bool labelled = stream->is_labelled || stream->line_is_marked;
        show_labelled(stream, labelled ? stream->label : "", line + from, length - from);
    }
    stream->logged = stream->shown = length;
}

static void start_line(struct jr_stream *stream, bool marked)
{
    stream->logged = stream->shown = 0;
    stream->line_is_marked = marked;
}

static void force_line_end(struct jr_stream *stream)
{
    hold(stream, &for_log, "\n", 1);
    if (jr_console_continues(stream->channel, stream))
        jr_console_write(stream->channel, stream, "", "\n", 1);
}

/* Returns how much of `text` is done with: whole lines, and marks with what came before them. */
static size_t take_lines(struct jr_stream *stream, const char *text, size_t length,
                         size_t old_length)
{
    const char *end = text + length;
    const char *line = text;
    const char *unseen =
        text + jr_max(old_length - jr_min(old_length, MARK_LENGTH), stream->logged);
    const char *mark = memmem(unseen, (size_t)(end - unseen), JR_SHOW_MARK, MARK_LENGTH);
    for (;; unseen = line) {
        const char *newline = memchr(unseen, '\n', (size_t)((mark != NULL ? mark : end) - unseen));
        if (newline != NULL) {
            pass_on(stream, line, (size_t)(newline + 1 - line));
            start_line(stream, false);
            line = newline + 1;
        } else if (mark != NULL) {
            if (mark > line) {
                pass_on(stream, line, (size_t)(mark - line));
                force_line_end(stream);
            }
            start_line(stream, true);
            line = mark + MARK_LENGTH;
            mark = memmem(line, (size_t)(end - line), JR_SHOW_MARK, MARK_LENGTH);
        } else {
            return (size_t)(line - text);
        }
    }
}

static void forget_front(struct jr_stream *stream, size_t length)
{
    jr_buffer_drop_front(&stream->line, length);
    stream->logged -= length;
    stream->shown -= length;
}

static void keep_tail(struct jr_stream *stream, const char *text, size_t length)
{
    struct jr_buffer *tail = &stream->tail;
    size_t kept = jr_min(length, TAIL_BYTES);
    if (tail->length + kept > 2 * TAIL_BYTES)
        jr_buffer_drop_front(tail, tail->length + kept - TAIL_BYTES);
    size_t from = tail->length - jr_min(tail->length, strlen(TRACEBACK) - 1);
    if (jr_buffer_append(tail, text + length - kept, kept) &&
        memmem(tail->data + from, tail->length - from, TRACEBACK, strlen(TRACEBACK)) != NULL)
        stream->has_new_traceback = true;
}

long jr_stream_read(struct jr_stream *stream)
{
    static char chunk[64 * 1024];
    ssize_t received = read(stream->fd, chunk, sizeof chunk);
    if (received <= 0)
        return received < 0 && (errno == EAGAIN || errno == EINTR) ? -1 : 0;
    if (stream->channel == JR_STDERR)
        keep_tail(stream, chunk, (size_t)received);

    struct jr_buffer *line = &stream->line;
    size_t old_length = line->length;
    if (old_length == 0) {
        size_t done = take_lines(stream, chunk, (size_t)received, 0);
        hold(stream, line, chunk + done, (size_t)received - done);
    } else if (hold(stream, line, chunk, (size_t)received)) {
        jr_buffer_drop_front(line, take_lines(stream, line->data, line->length, old_length));
    }
    if (line->length > LONGEST_LINE + MARK_LENGTH) {
        /* The last bytes stay: they may be the start of a mark. */
        size_t piece = jr_max(line->length - MARK_LENGTH, stream->logged);
        pass_on(stream, line->data, piece);
        forget_front(stream, piece);
    }
    flush_log(stream);
    return received;
}

void jr_stream_read_pending(struct jr_stream *stream)
{
    /* Bounded by the largest pipe, in case a writer is still at work. */
    for (int reads = 0; reads < 64 && stream->fd >= 0 && jr_stream_read(stream) > 0; reads++)
        jr_console_pump();
}

bool jr_stream_is_at_prompt(const struct jr_stream *stream)
{
    const struct jr_buffer *line = &stream->line;
    return stream->may_prompt && line->length > 0 && line->data[line->length - 1] == ' ' &&
           memchr(line->data, '\r', line->length) == NULL;
}

bool jr_stream_has_live_text(const struct jr_stream *stream)
{
    const struct jr_buffer *line = &stream->line;
    return stream->is_shown && line->length > stream->shown &&
           jr_console_is_terminal(stream->channel) &&
           (stream->may_prompt || memchr(line->data, '\r', line->length) != NULL);
}

void jr_stream_show_live_text(struct jr_stream *stream)
{
    struct jr_buffer *line = &stream->line;
    pass_on(stream, line->data, line->length);
    flush_log(stream);
    /* Only a bar's latest state would be drawn again. */
    const char *latest = memrchr(line->data, '\r', line->length - 1);
    if (latest != NULL)
        forget_front(stream, (size_t)(latest - line->data));
}

void jr_stream_close(struct jr_stream *stream)
{
    if (stream->line.length > 0) {
        pass_on(stream, stream->line.data, stream->line.length);
        force_line_end(stream);
        flush_log(stream);
    }
    jr_buffer_free(&stream->line);
    jr_descriptor_close(stream->fd);
    stream->fd = -1;
}
