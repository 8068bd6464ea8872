#include "gateway/fetcher/pace.h"

#define RAMP_DELAY_MIN (10 * CFS_MILLISECOND)
#define BULK_DELAY_MIN (8 * CFS_MILLISECOND)
#define FIRST_PIECE (128 * CFS_KIB)
#define BULK_PIECE CFS_MIB

size_t pace_piece_size(enum pace_stage stage)
{
    return stage == PACE_FIRST ? FIRST_PIECE : BULK_PIECE;
}

void pace_init(struct pace *pace, int64_t floor)
{
    *pace =
        (struct pace){.least = {CFS_MAX(floor, PACE_FLOOR_MIN), RAMP_DELAY_MIN, BULK_DELAY_MIN}};
    for (int stage = 0; stage < PACE_STAGES; stage++)
        pace->delays[stage] = pace->least[stage];
}

/* ---- The budget ---- */

static uint64_t log2_of(uint64_t number)
{
    return 63 - (uint64_t)__builtin_clzll(number);
}

/* The length of Elias's delta code, of which no word starts another. */
static uint64_t bits_to_say(uint64_t number)
{
    return log2_of(number) + 2 * log2_of(log2_of(number) + 1) + 1;
}

static int64_t out_of_debt_at(const struct pace *pace)
{
    return pace->paid_off - PACE_BUDGET_BITS * PACE_BIT_TIME;
}

static void charge(struct pace *pace, uint64_t bits, int64_t now)
{
    pace->paid_off = CFS_MAX(pace->paid_off, now) + (int64_t)bits * PACE_BIT_TIME;
    pace->bits += bits;
}

static void recover(struct pace *pace, int64_t now)
{
    for (bool slow = true; slow;) {
        int64_t step = CFS_MAX(pace->changed + PACE_RECOVERY_TIME, out_of_debt_at(pace));
        if (step > now)
            return;
        slow = false;
        for (int stage = 0; stage < PACE_STAGES; stage++) {
            pace->delays[stage] = CFS_MAX(pace->delays[stage] / 2, pace->least[stage]);
            slow = slow || pace->delays[stage] > pace->least[stage];
        }
        pace->changed = step;
    }
}

/* ---- Releases and overruns ---- */

static void double_wait(struct pace *pace, struct pace_piece *piece)
{
    piece->due += piece->due - piece->since;
    if (piece->stage == PACE_BULK && !piece->overran)
        pace->link_free = CFS_MAX(pace->link_free, piece->due);
}

static void slow_down(struct pace *pace, enum pace_stage stage, int64_t now)
{
    pace->delays[stage] *= 2;
    pace->changed = now;
    for (struct pace_piece *piece = pace->pending; piece; piece = piece->next)
        if (piece->stage == stage && !piece->overran)
            double_wait(pace, piece);
}

/* The first lateness of a piece is charged for which piece it was, and for the moment when it is
 * ready at last. Each further one is a bit. */
static void overrun(struct pace *pace, struct pace_piece *piece, int64_t now)
{
    recover(pace, now);
    bool first = !piece->overran;
    piece->overran = true;
    charge(pace, first ? bits_to_say(pace->on_time + 1) + 1 : 1, now);
    if (first)
        pace->on_time = 0;
    if (first && out_of_debt_at(pace) > now)
        slow_down(pace, piece->stage, now);
    do
        double_wait(pace, piece);
    while (piece->due <= now);
    /* Pieces that are late together then cost one overrun. */
    if (piece->due - piece->since <= PACE_HOLD_MAX) {
        pace->held_until = piece->due;
        pace->holder = piece;
    }
}

static void unlist(struct pace *pace, const struct pace_piece *piece)
{
    struct pace_piece **link = &pace->pending;
    while (*link && *link != piece)
        link = &(*link)->next;
    *link = piece->next;
    if (pace->holder == piece)
        pace->holder = NULL;
}

static int64_t time_of(const struct pace *pace, const struct pace_piece *piece)
{
    return CFS_MAX(piece->due, pace->held_until);
}

static struct pace_piece *next_piece(const struct pace *pace)
{
    struct pace_piece *next = pace->holder ? pace->holder : pace->pending;
    for (struct pace_piece *piece = pace->pending; piece; piece = piece->next)
        if (time_of(pace, piece) < time_of(pace, next))
            next = piece;
    return next;
}

/* Each piece is judged as of its own time, so it does not matter who calls this, or how late. */
static void advance(struct pace *pace, int64_t now)
{
    for (struct pace_piece *piece; (piece = next_piece(pace)) && time_of(pace, piece) <= now;) {
        if (piece->ready > time_of(pace, piece)) {
            overrun(pace, piece, time_of(pace, piece));
            continue;
        }
        pace->on_time += !piece->overran;
        piece->released = true;
        piece->turn = pace->turns++;
        unlist(pace, piece);
    }
}

void pace_expect(struct pace *pace, struct pace_piece *piece, enum pace_stage stage, int64_t now)
{
    advance(pace, now);
    recover(pace, now);
    int64_t start = stage == PACE_BULK ? CFS_MAX(now, pace->link_free) : now;
    struct pace_piece **link = &pace->pending;
    for (; *link; link = &(*link)->next) {
        if (stage == PACE_BULK || (*link)->stage == PACE_BULK || (*link)->overran)
            continue;
        start += PACE_CROWD_DELAY;
        (*link)->due += PACE_CROWD_DELAY;
    }
    *piece = (struct pace_piece){stage, now, start + pace->delays[stage], INT64_MAX};
    if (stage == PACE_BULK)
        pace->link_free = piece->due;
    *link = piece;
}

int64_t pace_offer(struct pace *pace, struct pace_piece *piece, int64_t now)
{
    piece->ready = CFS_MIN(piece->ready, now);
    advance(pace, now);
    return time_of(pace, piece);
}

void pace_withdraw(struct pace *pace, struct pace_piece *piece, int64_t now)
{
    advance(pace, now);
    if (!piece->released)
        unlist(pace, piece);
}
