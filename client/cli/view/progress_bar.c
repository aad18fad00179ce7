#include "view/progress_bar.h"

#include "text/quantity.h"

#include <farpool/executor.h>

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <unistd.h>

#define ERASE_TO_END "\033[K"

static constexpr fp_nanos FIRST_DRAW_DELAY = 300 * FP_MILLISECOND; /* a short job shows no bar */
static constexpr fp_nanos DRAW_PERIOD = 100 * FP_MILLISECOND;
static constexpr char FULL_BAR[] = "########################";
static constexpr int BAR_WIDTH = sizeof FULL_BAR - 1;

void progress_bar_init(struct progress_bar *bar, bool is_requested)
{
    const char *terminal = getenv("TERM");
    bool is_enabled =
        is_requested && isatty(STDERR_FILENO) && terminal && strcmp(terminal, "dumb") != 0;
    fp_nanos now = fp_now();
    *bar =
        (struct progress_bar){.is_enabled = is_enabled,
                              .start_time = now,
                              .next_draw_time = is_enabled ? now + FIRST_DRAW_DELAY : FP_FOREVER};
}

static int get_terminal_width(void)
{
    struct winsize size;
    return ioctl(STDERR_FILENO, TIOCGWINSZ, &size) == 0 && size.ws_col > 0 ? size.ws_col : 80;
}

void progress_bar_update(struct progress_bar *bar, uint64_t finished_count, uint64_t failed_count,
                         uint64_t total_count)
{
    fp_nanos now = fp_now();
    if (now < bar->next_draw_time)
        return;
    bar->next_draw_time = now + DRAW_PERIOD;

    double elapsed = (double)(now - bar->start_time);
    char amount[96];
    char failures[40] = "";
    char remaining_time[64] = "";
    char text[QUANTITY_TEXT_SIZE];
    if (total_count > 0 && finished_count <= total_count) {
        double fraction = (double)finished_count / (double)total_count;
        snprintf(amount, sizeof amount, "[%-*.*s] %3d%%  %" PRIu64 "/%" PRIu64, BAR_WIDTH,
                 (int)(fraction * BAR_WIDTH), FULL_BAR, (int)(fraction * 100), finished_count,
                 total_count);
        if (finished_count > 0 && elapsed / fraction < (double)DURATION_MAX) {
            fp_nanos seconds = (fp_nanos)(elapsed / fraction - elapsed) / FP_SECOND + 1;
            snprintf(remaining_time, sizeof remaining_time, "  %s left",
                     duration_format_short(seconds * FP_SECOND, text));
        }
    } else {
        snprintf(amount, sizeof amount, "%" PRIu64 " done", finished_count);
    }
    if (failed_count > 0)
        snprintf(failures, sizeof failures, "  %" PRIu64 " failed", failed_count);

    char line[256];
    snprintf(line, sizeof line, "%s%s  %s/s%s", amount, failures,
             count_format_short((double)finished_count * FP_SECOND / elapsed, text),
             remaining_time);
    fprintf(stderr, "\r%.*s" ERASE_TO_END, get_terminal_width() - 1, line);
    bar->is_visible = true;
}

void progress_bar_hide(struct progress_bar *bar)
{
    if (bar->is_visible)
        fputs("\r" ERASE_TO_END, stderr);
    bar->is_visible = false;
}
