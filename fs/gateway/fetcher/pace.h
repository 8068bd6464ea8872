/* The pace: when each piece of a registry's answer may be given to the agent.
 *
 * A piece's time follows from the agent's own requests and reads, and from earlier overruns. It
 * does not follow from when the piece was ready. So all that an agent can learn is which pieces
 * overran, and how often. The pace charges each overrun the bits that it takes to say that, against
 * a budget that only the clock refills, and slows down while it is in debt. This is predictive
 * mitigation (Askarov, Zhang and Myers, CCS 2010). docs/downloads.md gives the bound.
 *
 * It has no clock and no lock. Callers give times that never go back. */
#ifndef CARRELFS_GATEWAY_FETCHER_PACE_H
#define CARRELFS_GATEWAY_FETCHER_PACE_H

#include "carrelfs/common/util.h"

#define PACE_BUDGET_BITS 32
#define PACE_BIT_TIME (1250 * CFS_MILLISECOND) /* in which the budget gains a bit */
#define PACE_RECOVERY_TIME (5 * CFS_SECOND)    /* between two halvings of the delays */
#define PACE_HOLD_MAX (2 * CFS_SECOND)         /* a later piece than this holds back no other */
#define PACE_FLOOR_MIN (40 * CFS_MILLISECOND)
/* Pieces that are awaited together slow each other, and each waits this much for each other one.
 * Otherwise a tool's own bursts would overrun, and raise the floor for the rest of its install. */
#define PACE_CROWD_DELAY (3 * CFS_MILLISECOND / 4)

/* Each stage of an answer has its own delay, since each is slow for its own reason. */
enum pace_stage {
    PACE_FIRST, /* the first piece waits for the floor: the registry's latency */
    PACE_RAMP,  /* the second for a connection to gather speed */
    PACE_BULK,  /* and the others for the link, which they share */
    PACE_STAGES
};
/* The bytes in a full piece. A shorter one, which is the last, is given no sooner. */
size_t pace_piece_size(enum pace_stage stage);

struct pace_piece {
    enum pace_stage stage;
    int64_t since, due, ready; /* `ready` is INT64_MAX until it is */
    bool overran, released;
    uint64_t turn; /* how many were released before it. They must be given in that order */
    struct pace_piece *next;
};

struct pace {
    int64_t least[PACE_STAGES], delays[PACE_STAGES];
    struct pace_piece *pending; /* oldest first */
    int64_t held_until;         /* nothing is released before this */
    struct pace_piece *holder;  /* the overrun that set it, if that is pending */
    int64_t link_free;          /* when the last bulk piece is due */
    int64_t paid_off;           /* when the budget will be full again */
    int64_t changed;            /* when a delay last changed */
    uint64_t on_time;           /* pieces since the last overrun */
    uint64_t turns;             /* pieces released so far */
    uint64_t bits;              /* charged so far */
};
/* `floor` is the least that the operator wants. */
void pace_init(struct pace *pace, int64_t floor);

/* The agent waits for a piece from `now` on. It must stay until it is released or withdrawn. */
void pace_expect(struct pace *pace, struct pace_piece *piece, enum pace_stage stage, int64_t now);
/* Says that the piece is ready. Gives when to say so again, unless it is now `released`. */
int64_t pace_offer(struct pace *pace, struct pace_piece *piece, int64_t now);
/* The agent has given the piece up. */
void pace_withdraw(struct pace *pace, struct pace_piece *piece, int64_t now);

#endif
