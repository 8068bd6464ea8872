/* The pace of downloads, on a clock that the tests move. */
#include "scene.h"

#include "gateway/fetcher/pace.h"

#include <string.h>

#define MS CFS_MILLISECOND
#define START (1000 * CFS_SECOND)
#define MANY 500

static uint64_t turns[MANY]; /* of the pieces that were last asked for */

/* Asks for `count` pieces at `now`, each of which is ready after its own time. Fills in when each
 * is released, and gives the last of those times. */
static int64_t ask(struct pace *pace, enum pace_stage stage, int64_t now, const int64_t *takes,
                   int64_t *released, size_t count)
{
    struct pace_piece pieces[MANY];
    int64_t wakes[MANY];
    for (size_t i = 0; i < count; i++) {
        pace_expect(pace, &pieces[i], stage, now);
        wakes[i] = now + takes[i];
    }
    for (size_t left = count; left > 0;) {
        size_t next = 0;
        for (size_t i = 0; i < count; i++)
            next = wakes[i] < wakes[next] ? i : next;
        now = wakes[next];
        wakes[next] = pace_offer(pace, &pieces[next], now);
        if (pieces[next].released) {
            released[next] = now;
            turns[next] = pieces[next].turn;
            wakes[next] = INT64_MAX;
            left--;
        }
    }
    return now;
}

/* Gives how long one answer took, and moves the clock on. */
static int64_t ask_one(struct pace *pace, int64_t *now, int64_t takes)
{
    int64_t asked = *now;
    ask(pace, PACE_FIRST, asked, &takes, now, 1);
    return *now - asked;
}

START_TEST(an_answer_comes_at_the_floor_or_at_a_doubling_of_it)
{
    struct pace pace;
    int64_t now = START;
    pace_init(&pace, 0);
    ck_assert_int_eq(ask_one(&pace, &now, 0), 40 * MS);
    ck_assert_int_eq(ask_one(&pace, &now, 39 * MS), 40 * MS);
    ck_assert_uint_eq(pace.bits, 0);
    ck_assert_int_eq(ask_one(&pace, &now, 41 * MS), 80 * MS);
    ck_assert_int_eq(ask_one(&pace, &now, 300 * MS), 320 * MS);
    ck_assert_int_eq(ask_one(&pace, &now, 0), 40 * MS);
    pace_init(&pace, 500 * MS);
    ck_assert_int_eq(ask_one(&pace, &now, 400 * MS), 500 * MS);
}
END_TEST

static int64_t in_a_crowd_of(int64_t count)
{
    return 40 * MS + (count - 1) * PACE_CROWD_DELAY;
}

START_TEST(a_burst_has_time_for_its_own_load_and_leaves_the_floor_as_it_was)
{
    enum { BURST = 64 };
    int64_t takes[BURST], released[BURST];
    for (size_t i = 0; i < BURST; i++)
        takes[i] = 80 * MS;
    struct pace pace;
    pace_init(&pace, 0);
    int64_t now = ask(&pace, PACE_FIRST, START, takes, released, BURST);
    ck_assert_int_eq(released[0], START + in_a_crowd_of(BURST));
    ck_assert_int_eq(now, released[0]);
    ck_assert_uint_eq(pace.bits, 0);
    ck_assert_int_eq(ask_one(&pace, &now, 0), 40 * MS);
}
END_TEST

START_TEST(answers_that_are_late_together_come_together_and_in_order)
{
    int64_t takes[MANY], released[MANY];
    struct dice dice = {1};
    for (size_t i = 0; i < MANY; i++)
        takes[i] = i == 0 || roll(&dice, 2) ? 900 * MS : MS;
    struct pace pace;
    pace_init(&pace, 0);
    ask(&pace, PACE_FIRST, START, takes, released, MANY);
    for (size_t i = 0; i < MANY; i++) {
        ck_assert_int_eq(released[i], START + 4 * in_a_crowd_of(MANY));
        ck_assert_uint_eq(turns[i], i);
    }
    ck_assert_uint_eq(pace.bits, 3);
}
END_TEST

START_TEST(a_stalled_answer_soon_stops_holding_back_the_others)
{
    int64_t takes[] = {100 * CFS_SECOND, MS}, released[2];
    struct pace pace;
    pace_init(&pace, 0);
    ask(&pace, PACE_FIRST, START, takes, released, 2);
    ck_assert_int_eq(released[1], START + 32 * in_a_crowd_of(2));
    ck_assert_int_eq(released[0], START + 4096 * in_a_crowd_of(2));

    struct pace_piece given_up;
    int64_t now = released[0];
    pace_expect(&pace, &given_up, PACE_FIRST, now);
    pace_withdraw(&pace, &given_up, now);
    ck_assert_int_eq(ask_one(&pace, &now, 0), 40 * MS);
}
END_TEST

START_TEST(debt_slows_the_pace_and_only_time_mends_it)
{
    struct pace pace;
    int64_t now = START;
    pace_init(&pace, 0);
    for (int i = 0; i < 20; i++)
        ask_one(&pace, &now, 300 * MS);
    ck_assert_int_eq(ask_one(&pace, &now, 0), 320 * MS);
    now += 60 * CFS_SECOND;
    ck_assert_int_eq(ask_one(&pace, &now, 0), 40 * MS);
}
END_TEST

START_TEST(large_answers_share_one_rate)
{
    int64_t takes[10] = {0}, released[10];
    struct pace pace;
    pace_init(&pace, 0);
    ck_assert_int_eq(ask(&pace, PACE_BULK, START, takes, released, 10), START + 80 * MS);
    ck_assert_uint_eq(pace.bits, 0);
}
END_TEST

/* The premise of the bound: the receiver tells apart no more messages than the charge can name. */
START_TEST(the_charges_are_the_lengths_of_a_prefix_code)
{
    enum { BITS = 10, AT_ONCE = 5 };
    static const int64_t MISSES[] = {60 * MS, 400 * MS, 5 * CFS_SECOND};
    static int64_t seen[1 << BITS][BITS];
    for (size_t kind = 0; kind < 2 * CFS_COUNT(MISSES); kind++) {
        size_t step = kind % 2 ? AT_ONCE : 1, distinct = 0;
        double sum = 0;
        for (unsigned message = 0; message < 1 << BITS; message++) {
            int64_t takes[BITS], now = START;
            for (size_t i = 0; i < BITS; i++)
                takes[i] = message >> i & 1 ? MISSES[kind / 2] : MS;
            struct pace pace;
            pace_init(&pace, 0);
            for (size_t i = 0; i < BITS; i += step)
                now = ask(&pace, PACE_FIRST, now, takes + i, seen[distinct] + i, step);
            size_t same = 0;
            while (memcmp(seen[same], seen[distinct], sizeof *seen) != 0)
                same++;
            if (same == distinct && ++distinct && pace.bits)
                sum += 1.0 / (double)(UINT64_C(1) << CFS_MIN(pace.bits, 63));
        }
        ck_assert_uint_gt(distinct, 1);
        ck_assert_double_le(sum, 1);
    }
}
END_TEST

/* Answers are late at random, by just more than the floor of the moment. */
START_TEST(an_hour_is_charged_less_than_a_bit_a_second)
{
    for (uint32_t rarity = 1; rarity <= 256; rarity *= 4) {
        struct pace pace;
        struct dice dice = {rarity};
        pace_init(&pace, 0);
        for (int64_t now = START; now < START + 3600 * CFS_SECOND;)
            ask_one(&pace, &now,
                    roll(&dice, rarity) ? 0
                                        : CFS_MIN(pace.delays[PACE_FIRST] + 1, 120 * CFS_SECOND));
        ck_assert_uint_gt(pace.bits, 500);
        ck_assert_uint_lt(pace.bits, 3600);
    }
}
END_TEST

TEST_MAIN("download-pace", an_answer_comes_at_the_floor_or_at_a_doubling_of_it,
          a_burst_has_time_for_its_own_load_and_leaves_the_floor_as_it_was,
          answers_that_are_late_together_come_together_and_in_order,
          a_stalled_answer_soon_stops_holding_back_the_others,
          debt_slows_the_pace_and_only_time_mends_it, large_answers_share_one_rate,
          the_charges_are_the_lengths_of_a_prefix_code, an_hour_is_charged_less_than_a_bit_a_second)
