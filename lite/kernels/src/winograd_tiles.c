/* This file transforms the patches of Winograd's tiles, and turns their sums into results. */
#include "winograd_tiles.h"

#include <float.h>

#include "winograd_guard.h"

INLINE vec sum_of_squares(const vec d[SIDE]) {
    vec sum = d[0] * d[0];
    UNROLLED(s, SIDE - 1) sum = multiply_add(d[s + 1], d[s + 1], sum);
    return sum;
}

/* Each window of 3x3 or more holds one of the four pixels in the middle of the patch. */
INLINE vec least_in_middle(const int row, const vec d[SIDE], vec least) {
    return row == 2 || row == 3 ? min_floats(least, min_floats(d[2] * d[2], d[3] * d[3])) : least;
}

INLINE void add_energies(Energy *sum, int64_t span, vec squares, vec least, vec gain) {
    sum->patch = add_energy(span ? sum->patch : ZERO, squares, gain);
    sum->floor = add_energy(span ? sum->floor : ZERO, least, gain);
}

OUT_OF_LINE void transform_squares(const Convolution *c, int64_t index, vec gain, const Tile *tiles,
                                   int64_t count, vec *to, int64_t stride, Energy *energies) {
    const Span *span = c->x.spans + index;
    const int64_t height = c->x.height, width = c->x.width;
    const bool has_middle = c->window.h.size >= 3;
    const int64_t dilation_h = c->window.h.dilation, dilation_w = c->window.w.dilation;
    for (const Tile *tile = tiles; tile < tiles + count; tile++, to++, energies++) {
        const int64_t top = tile->row - c->window.h.before,
                      left = tile->column - c->window.w.before;
        const vec *x = (const vec *)span_of_item(span, tile->item);
        vec half[SIDE][SIDE], d[SIDE], squares = ZERO, least = splat(has_middle ? FLT_MAX : 0);
        if (top >= 0 && left >= 0 && top + 5 * dilation_h < height &&
            left + 5 * dilation_w < width) {
            x += top * width + left;
            UNROLLED(r, SIDE) {
                UNROLLED(s, SIDE) d[s] = x[r * dilation_h * width + s * dilation_w];
                squares += sum_of_squares(d), least = least_in_middle(r, d, least);
                transform_pixels(d, &half[0][r], SIDE);
            }
        } else {
            int64_t columns[SIDE];
            ivec inside[SIDE];
            UNROLLED(s, SIDE) {
                const bool is_inside = (uint64_t)(left + s * dilation_w) < (uint64_t)width;
                columns[s] = is_inside ? left + s * dilation_w : 0,
                inside[s] = (ivec){0} - (int32_t)is_inside;
            }
            UNROLLED(r, SIDE) {
                if ((uint64_t)(top + r * dilation_h) < (uint64_t)height) {
                    const vec *row = x + (top + r * dilation_h) * width;
                    UNROLLED(s, SIDE) d[s] = (vec)((ivec)row[columns[s]] & inside[s]);
                    squares += sum_of_squares(d), least = least_in_middle(r, d, least);
                    transform_pixels(d, &half[0][r], SIDE);
                } else {
                    UNROLLED(s, SIDE) half[s][r] = ZERO;
                    if (r == 2 || r == 3) least = ZERO;
                }
            }
        }
        add_energies(energies, index, squares, least, gain);
        for (int s = 0; s < SIDE; s++) transform_pixels(half[s], to + s * stride, SIDE * stride);
    }
}

OUT_OF_LINE void transform_lines(const Convolution *c, int64_t index, vec gain, const Tile *tiles,
                                 int64_t count, vec *to, int64_t stride, Energy *energies) {
    const Span *span = c->x.spans + index;
    const bool is_row = c->window.h.size == 1;
    const uint64_t height = c->x.height, width = c->x.width;
    const int64_t down = is_row ? 0 : c->window.h.dilation;
    const int64_t across = is_row ? c->window.w.dilation : 0;
    for (const Tile *tile = tiles; tile < tiles + count; tile++, to++, energies++) {
        const int64_t top = tile->row - c->window.h.before,
                      left = tile->column - c->window.w.before;
        const vec *x = (const vec *)span_of_item(span, tile->item);
        vec d[LINE], squares = ZERO;
        UNROLLED(i, LINE) {
            const uint64_t row = top + i * down, column = left + i * across;
            d[i] = row < height && column < width ? x[row * width + column] : ZERO;
            squares = multiply_add(d[i], d[i], squares);
        }
        const vec least = min_floats(d[2] * d[2], d[5] * d[5]); /* Each window holds one. */
        add_energies(energies, index, squares, least, gain);
        transform_line(d, to, stride);
    }
}

void transform_input(const Convolution *c, int64_t span, const vec *gains, const Tile *tiles,
                     int64_t count, vec *to, int64_t stride, Energy *energies) {
    (is_line(&c->window) ? transform_lines : transform_squares)(c, span, gains[span], tiles, count,
                                                                to, stride, energies);
}

/* finish_3x3 keeps the results of the commonest window in registers, up to their store. */
OUT_OF_LINE void finish_3x3(const Convolution *c, int64_t block, const Tile *tiles, int64_t count,
                            const vec *sums, int64_t stride) {
    enum { TILE = SIDE - 2 };
    const Epilogue e = c->epilogue;
    const Placement p = placement_of(c, block);
    const int64_t dilation_h = c->window.h.dilation, dilation_w = c->window.w.dilation;
    const int64_t step = dilation_w * p.column_step;
    const vec bias = c->bias[block];
    for (const Tile *tile = tiles; tile < tiles + count; tile++, sums++) {
        vec half[TILE][SIDE];
        for (int s = 0; s < SIDE; s++)
            transform_sums(TILE, sums + s * stride, SIDE * stride, &half[0][s], SIDE);
        int64_t at = index_of(&p, *tile);
        const int64_t top = tile->row - p.top, left = tile->column - p.left;
        const int64_t room = min(p.columns, left + c->tiling.w.tile * dilation_w);
        if (room <= 0) continue;
#define EACH_STORED(s) \
    UNROLLED(s, TILE)  \
        if ((uint64_t)(left + s * dilation_w) < (uint64_t)room)
        for (int64_t r = 0; r < c->tiling.h.tile; r++, at += dilation_h * p.row_step) {
            if ((uint64_t)(top + r * dilation_h) >= (uint64_t)p.rows) continue;
            vec row[TILE];
            transform_sums(TILE, half[r], 1, row, 1);
            UNROLLED(s, TILE) row[s] += bias;
            if (e.residual == RESIDUAL_PLACE_BEFORE_ACTIVATION) {
                EACH_STORED(s) row[s] += c->residual[at + s * step];
            }
            activate(&e, block, row, TILE);
            if (e.residual == RESIDUAL_PLACE_AFTER_ACTIVATION) {
                EACH_STORED(s) row[s] += c->residual[at + s * step];
            }
            vec *y = c->y;
            EACH_STORED(s) y[at + s * step] = row[s];
        }
#undef EACH_STORED
    }
}

INLINE void square_results(const int tile, const vec *sums, int64_t stride, vec *to) {
    vec half[LARGEST_TILE][SIDE];
    for (int s = 0; s < SIDE; s++)
        transform_sums(tile, sums + s * stride, SIDE * stride, &half[0][s], SIDE);
    for (int r = 0; r < tile; r++) transform_sums(tile, half[r], 1, to + r * tile, 1);
}

/* finish_any collects the results of a few tiles, and stores them together. */
OUT_OF_LINE void finish_any(const Convolution *c, int64_t block, const Tile *tiles, int64_t count,
                            const vec *sums, int64_t stride) {
    enum { ENOUGH = 24, ROOM = ENOUGH + POSITIONS };
    const Tiling t = c->tiling;
    const int64_t dilation_h = c->window.h.dilation, dilation_w = c->window.w.dilation;
    const vec bias = c->bias[block];
    vec results[ROOM];
    Pixel pixels[ROOM];
    for (int64_t i = 0, held = 0; i < count; i++) {
        if (is_line(&c->window))
            transform_line_sums(t.h.tile * t.w.tile, sums + i, stride, results + held);
        else if (t.h.tile == 5) square_results(5, sums + i, stride, results + held);
        else if (t.h.tile == 3) square_results(3, sums + i, stride, results + held);
        else square_results(2, sums + i, stride, results + held);
        for (int r = 0; r < t.h.tile; r++)
            for (int s = 0; s < t.w.tile; s++, held++) {
                results[held] += bias;
                pixels[held] = (Pixel){tiles[i].item, tiles[i].row + r * dilation_h,
                                       tiles[i].column + s * dilation_w};
            }
        if (held < ENOUGH && i + 1 < count) continue;
        store_results(c, block, results, pixels, held);
        held = 0;
    }
}

void transform_output(const Convolution *c, int64_t block, const Tile *tiles, int64_t count,
                      const vec *sums, int64_t stride) {
    (is_3x3(&c->window) ? finish_3x3 : finish_any)(c, block, tiles, count, sums, stride);
}
