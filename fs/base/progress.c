#include "base/progress.h"
#include "base/lock.h"

#include "base/clock.h"
#include "base/text.h"

#include <stdio.h>
#include <sys/ioctl.h>

#define REDRAW_INTERVAL (100 * MILLISECOND)
#define BAR "####################"
#define BAR_WIDTH ((int)sizeof BAR - 1)

/* How many bytes of the label fit. A line that wraps could not be redrawn. */
static int label_room(const char *label)
{
    struct winsize window;
    bool known = ioctl(STDERR_FILENO, TIOCGWINSZ, &window) == 0 && window.ws_col > 0;
    int room = (known ? window.ws_col : 80) - BAR_WIDTH - (int)sizeof " [] 100%";
    int size = (int)strlen(label);
    if (room >= size)
        return size;
    while (room > 0 && ((unsigned char)label[room] & 0xc0) == 0x80)
        room--;
    return room > 0 ? room : 0;
}

static void draw(struct progress *progress)
{
    uint64_t done = progress->done;
    double share = done < progress->total ? (double)done / (double)progress->total : 1;
    fprintf(stderr, "\r%.*s [%-*.*s] %3d%%", label_room(progress->label), progress->label,
            BAR_WIDTH, (int)(share * BAR_WIDTH), BAR, (int)(share * 100));
    progress->next_draw = clock_steady() + REDRAW_INTERVAL;
}

void progress_begin(struct progress *progress, const char *label, uint64_t total)
{
    *progress = (struct progress){.total = total, .visible = isatty(STDERR_FILENO)};
    progress->drawing = (struct lock)LOCK_INITIALIZER(RANK_LEAF);
    text_printable(progress->label, sizeof progress->label, span_of(label));
    if (progress->visible)
        draw(progress);
}

void progress_advance(struct progress *progress, uint64_t amount)
{
    progress->done += amount;
    if (!progress->visible || !lock_try(&progress->drawing))
        return;
    if (clock_steady() >= progress->next_draw)
        draw(progress);
    lock_release(&progress->drawing);
}

void progress_erase(const struct progress *progress)
{
    if (progress->visible)
        fputs("\r\033[K", stderr);
}

void progress_end(struct progress *progress)
{
    progress_erase(progress);
}
