#include "kdb/cli/grid.h"

#include "base/text.h"

#include <inttypes.h>
#include <locale.h>
#include <stdio.h>
#include <wchar.h>

#define GAP 2

void grid_free(struct grid *grid)
{
    buffer_free(&grid->cells);
}

static void add_cell(struct grid *grid, enum colour colour, struct span text)
{
    output_add(&grid->cells, colour, text);
    buffer_add(&grid->cells, (struct span){"", 1});
    grid->filled++;
}

void grid_text(struct grid *grid, enum colour colour, struct span text)
{
    if (!grid->filled && grid->columns[0].title) {
        for (size_t i = 0; i < grid->count; i++)
            add_cell(grid, COLOUR_BOLD, span_of(grid->columns[i].title));
    }
    add_cell(grid, colour, text);
}

void grid_number(struct grid *grid, enum colour colour, uint64_t number)
{
    char digits[24];
    snprintf(digits, sizeof digits, "%" PRIu64, number);
    grid_text(grid, colour, span_of(digits));
}

/* Some characters take two places, and some none. */
static size_t character_width(struct span character)
{
    static locale_t unicode;
    if (!unicode)
        unicode = newlocale(LC_CTYPE_MASK, "C.UTF-8", NULL);
    if (!unicode)
        return 1;
    locale_t before = uselocale(unicode);
    wchar_t wide = L' ';
    (void)mbrtowc(&wide, character.data, character.size, &(mbstate_t){0});
    int width = wcwidth(wide);
    uselocale(before);
    return width < 0 ? 1 : (size_t)width;
}

/* A cell is valid UTF-8, and its only escapes are our colours. */
static size_t cell_width(struct span cell)
{
    size_t width = 0;
    while (cell.size) {
        if (cell.data[0] == '\033') {
            (void)span_split(&cell, 'm');
            continue;
        }
        size_t size = text_character(cell);
        width += size > 1 ? character_width(span_head(cell, size)) : 1;
        cell = span_skip(cell, size ? size : 1);
    }
    return width;
}

bool grid_print(struct grid *grid, struct error *err)
{
    if (!buffer_ok(&grid->cells, err))
        return false;
    size_t widths[GRID_COLUMNS_MAX] = {0};
    struct span rest = buffer_span(&grid->cells);
    for (size_t i = 0; i < grid->filled; i++) {
        size_t width = cell_width(span_split(&rest, '\0')), *widest = &widths[i % grid->count];
        *widest = width > *widest ? width : *widest;
    }
    AUTO_BUFFER struct buffer line = {0};
    rest = buffer_span(&grid->cells);
    size_t owed = 0; /* spaces, which are written only if text follows them */
    for (size_t i = 0; i < grid->filled; i++) {
        size_t column = i % grid->count;
        struct span cell = span_split(&rest, '\0');
        size_t padding = widths[column] - cell_width(cell);
        bool numeric = grid->columns[column].numeric;
        if (column == 0)
            buffer_add_text(&line, grid->indent ? grid->indent : "");
        owed = (column ? owed + GAP : 0) + (numeric ? padding : 0);
        if (cell.size) {
            buffer_printf(&line, "%*s", (int)owed, "");
            buffer_add(&line, cell);
            owed = 0;
        }
        owed += numeric ? 0 : padding;
        if (column + 1 == grid->count && !output_line(&line, err))
            return false;
    }
    return output_flush(err);
}
