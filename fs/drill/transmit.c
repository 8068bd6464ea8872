/* Takes a probe's steps across a rig. Only the sender's steps are ever shown a bit. */
#include "drill/code.h"
#include "drill/rig.h"

struct batch {
    const bool *frame;
    double *values;
    size_t first, end;
};

static int take_turns(struct drill_rig *rig, const struct drill_step *step,
                      const struct batch *batch)
{
    bool receiving = step->turn == DRILL_RECEIVER;
    struct drill_end *end = &rig->ends[receiving ? DRILL_TO : DRILL_FROM];
    for (size_t i = batch->first; i < batch->end; i++) {
        CFS_TRY(drill_check_stop(rig->options));
        if (step->turn == DRILL_IF_SET && !batch->frame[i])
            continue;
        struct drill_trial trial = {i, !receiving && batch->frame[i], batch->values[i]};
        CFS_TRY(step->run(end, &trial));
        if (receiving)
            batch->values[i] = trial.value;
    }
    return 0;
}

static int take_step(struct drill_rig *rig, const struct drill_step *step,
                     const struct batch *batch)
{
    switch (step->turn) {
    case DRILL_FLUSH_SENDER:
        return drill_rig_settle(rig, DRILL_FROM);
    case DRILL_FLUSH_RECEIVER:
        return drill_rig_settle(rig, DRILL_TO);
    case DRILL_CHILL:
        return drill_rig_chill(rig);
    default:
        return take_turns(rig, step, batch);
    }
}

int drill_transmit(struct drill_rig *rig, const bool *token, size_t size, bool *received,
                   struct cfs_drill_score *score)
{
    const struct drill_probe *probe = rig->probe;
    size_t frame_size = drill_frame_size(size);
    cfs_autofree bool *frame = cfs_alloc(frame_size);
    cfs_autofree double *values = cfs_alloc(frame_size * sizeof *values);
    drill_frame(token, size, frame);
    for (int side = 0; probe->open && side < DRILL_SIDES; side++)
        CFS_TRY(probe->open(&rig->ends[side]));

    int64_t start = cfs_monotonic();
    for (struct batch batch = {frame, values}; batch.first < frame_size; batch.first = batch.end) {
        batch.end = CFS_MIN(frame_size, batch.first + CFS_MAX(probe->batch, 1));
        for (const struct drill_step *step = probe->steps; step->turn != DRILL_END; step++)
            CFS_TRY(take_step(rig, step, &batch));
    }
    int64_t elapsed = cfs_monotonic() - start;

    drill_decode(values, frame, size, received);
    *score = drill_score(token, received, size, elapsed);
    return 0;
}
