/* A frame is the board with a panel beside it, within 80 by 24. */
#include "cli/snake/screen.h"

#include <errno.h>
#include <math.h>
#include <poll.h>
#include <signal.h>
#include <sys/ioctl.h>
#include <termios.h>
#include <unistd.h>

#include "base/error.h"
#include "cli/common/terminal.h"

enum {
    FRAME_COLUMNS = 80,
    FRAME_ROWS = SNAKE_ROWS + 4,
    PANEL_COLUMN = 2 * SNAKE_COLUMNS + 4,
    BAR_COLUMNS = 6
};

static const int SIGNALS[] = {SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGABRT, SIGSEGV, SIGBUS, SIGTSTP};
static struct termios found;

/* ---- The terminal. These three may run in a signal handler. ---- */

static void emit(const char *text) {
    const ssize_t written = write(STDOUT_FILENO, text, strlen(text));
    (void)written;
}

static void take_terminal(void) {
    struct termios raw = found;
    raw.c_lflag &= ~(tcflag_t)(ICANON | ECHO);
    raw.c_cc[VMIN] = 1;
    tcsetattr(STDIN_FILENO, TCSANOW, &raw);
    emit("\033[?1049h\033[?25l"); /* The other screen, and no cursor. */
}

static void return_terminal(void) {
    emit("\033[0m\033[?25h\033[?1049l");
    tcsetattr(STDIN_FILENO, TCSANOW, &found);
}

static void handle(int number, void (*handler)(int)) {
    struct sigaction action = {.sa_flags = SA_NODEFER};
    action.sa_handler = handler;
    sigaction(number, &action, NULL);
}

static void on_signal(int number) {
    const int error = errno;
    return_terminal();
    handle(number, SIG_DFL);
    raise(number); /* It returns only when a stopped process is continued. */
    handle(number, on_signal);
    take_terminal();
    errno = error;
}

layac_status snake_screen_open(void) {
    if (!cli_style_of(stdout).live || tcgetattr(STDIN_FILENO, &found) != 0) {
        return ly_fail(LAYAC_ERROR_ARGUMENT, "the game needs a terminal; without one, use --headless");
    }
    for (size_t i = 0; i < LY_COUNT(SIGNALS); i++) {
        handle(SIGNALS[i], on_signal);
    }
    take_terminal();
    return LAYAC_OK;
}

void snake_screen_close(void) {
    for (size_t i = 0; i < LY_COUNT(SIGNALS); i++) {
        handle(SIGNALS[i], SIG_DFL);
    }
    return_terminal();
}

int snake_screen_key(double wait_ms) {
    static int escaped; /* Bytes of an arrow's "\033[A" that have come. */
    struct pollfd input = {STDIN_FILENO, POLLIN};
    char key = 0;
    if (poll(&input, 1, (int)ceil(fmax(wait_ms, 0))) <= 0) {
        return 0;
    }
    if (read(STDIN_FILENO, &key, 1) != 1) {
        return 'q';
    }
    const bool is_arrow = escaped == 2;
    escaped = key == '\033' ? 1 : escaped == 1 && (key == '[' || key == 'O') ? 2 : 0;
    return !is_arrow ? (unsigned char)key : key == 'A' ? '+' : key == 'B' ? '-' : 0;
}

/* ---- Drawing ---- */

typedef struct frame {
    ly_buffer text;
    cli_style style;
    int panel_row;
} frame;

static void draw_border(frame *out, const char *left, const char *right) {
    ly_buffer_printf(&out->text, "%s%s", out->style.dim, out->style.unicode ? left : "+");
    for (size_t i = 0; i < SNAKE_COLUMNS; i++) {
        ly_buffer_puts(&out->text, out->style.unicode ? "──" : "--");
    }
    ly_buffer_printf(&out->text, "%s%s\033[K\n", out->style.unicode ? right : "+", out->style.plain);
}

static void draw_board(frame *out, const snake_game *game) {
    const cli_style *style = &out->style;
    bool covered[SNAKE_CELLS] = {false};
    for (size_t i = 0; i < game->length; i++) {
        covered[game->body[i]] = true;
    }
    draw_border(out, "┌", "┐");
    for (int cell = 0; cell < SNAKE_CELLS; cell++) {
        const char *wall = style->unicode ? "│" : "|";
        if (cell % SNAKE_COLUMNS == 0) {
            ly_buffer_printf(&out->text, "%s%s%s", style->dim, wall, style->plain);
        }
        if (cell == game->body[0]) {
            ly_buffer_printf(&out->text, "%s%s%s", style->bold, style->unicode ? "██" : "@@", style->plain);
        } else if (covered[cell]) {
            ly_buffer_printf(&out->text, "%s%s%s", style->accent, style->unicode ? "██" : "[]", style->plain);
        } else if (cell == game->food) {
            ly_buffer_printf(&out->text, "%s()%s", style->warning, style->plain);
        } else {
            ly_buffer_puts(&out->text, "  ");
        }
        if (cell % SNAKE_COLUMNS == SNAKE_COLUMNS - 1) {
            ly_buffer_printf(&out->text, "%s%s%s\033[K\n", style->dim, wall, style->plain);
        }
    }
    draw_border(out, "└", "┘");
}

/* Starts the panel's next line. */
static ly_buffer *line(frame *out) {
    ly_buffer_printf(&out->text, "\033[%d;%dH", ++out->panel_row, PANEL_COLUMN);
    return &out->text;
}

static void draw_probability(frame *out, double probability) {
    ly_buffer_printf(&out->text, "%4.2f %s", probability, out->style.accent);
    cli_append_bar(&out->text, &out->style, probability, BAR_COLUMNS);
    ly_buffer_puts(&out->text, out->style.plain);
}

static void draw_turn(frame *out, const snake_turn *turn) {
    ly_buffer_printf(line(out), "%sThe model sees only words:%s", out->style.dim, out->style.plain);
    ly_buffer_printf(line(out), "\"%s\"", turn->state);
    line(out);
    ly_buffer_printf(line(out), "%s%s%s", out->style.bold, SNAKE_CHOICE_QUESTION, out->style.plain);
    for (snake_direction i = 0; i < SNAKE_DIRECTIONS; i++) {
        ly_buffer_printf(line(out), "%c%-5s %-10s",
                         i == turn->played   ? '>'
                         : i == turn->picked ? '!'
                                             : ' ',
                         SNAKE_DIRECTION_NAMES[i], turn->descriptions[i]);
        draw_probability(out, turn->probabilities[i]);
    }
    for (size_t i = 0; i < SNAKE_NOULS; i++) {
        ly_buffer_printf(line(out), "%s%-17s%s", out->style.bold, SNAKE_NOUL_QUESTIONS[i], out->style.plain);
        draw_probability(out, turn->nouls[i]);
    }
    line(out);
}

static void draw_figures(frame *out, const snake_player *player, const snake_pace *pace) {
    ly_buffer_printf(line(out), "Score      %zu (best %zu)", player->game.score, player->best_score);
    ly_buffer_printf(line(out), "Moves      %zu", player->moves);
    ly_buffer_printf(line(out), "Deaths     %zu", player->deaths);
    if (player->shielded) {
        ly_buffer_printf(line(out), "Shield     %zu (%.1f%%)", player->interventions,
                         100.0 * (double)player->interventions / (double)ly_max(player->moves, 1));
    } else {
        ly_buffer_puts(line(out), "Shield     off");
    }
    ly_buffer_printf(line(out), "Latency    %.1f ms", player->turn.latency_ms);
    if (pace->paused) {
        ly_buffer_printf(line(out), "Moves/s    %spaused%s", out->style.warning, out->style.plain);
    } else {
        ly_buffer_printf(line(out), "Moves/s    %.0f", pace->moves_per_second);
        ly_buffer_printf(&out->text, pace->limit ? " (limit %d)" : " (no limit)", pace->limit);
    }
}

layac_status snake_screen_draw(const snake_player *player, const snake_pace *pace, const char *model_name) {
    frame out = {.style = cli_style_of(stdout), .panel_row = 1};
    struct winsize size = {0};
    ioctl(STDOUT_FILENO, TIOCGWINSZ, &size);
    if (size.ws_col > 0 && (size.ws_col < FRAME_COLUMNS || size.ws_row < FRAME_ROWS)) {
        ly_buffer_printf(&out.text, "\033[H\033[JThe game needs %d columns and %d lines.", FRAME_COLUMNS,
                         FRAME_ROWS);
    } else {
        ly_buffer_printf(&out.text, "\033[H%slayac snake%s  ", out.style.bold, out.style.plain);
        cli_append_text(&out.text, ly_span_of(model_name), FRAME_COLUMNS - 16);
        ly_buffer_puts(&out.text, "\033[K\n");
        draw_board(&out, &player->game);
        ly_buffer_printf(&out.text, "%sspace pause   + - speed   r reset   q quit%s\033[J", out.style.dim,
                         out.style.plain);
        draw_turn(&out, &player->turn);
        draw_figures(&out, player, pace);
    }
    return cli_write_buffer(LAYAC_OK, &out.text);
}
