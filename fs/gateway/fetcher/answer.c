/* What the front is sent: the body of a 200 in blocks of one size, or a fixed outcome.
 *
 *   fetcher_obtain() --> take() --> the metadata filter --> deliver() --> the record, and frames
 */
#include "gateway/fetcher/obtain.h"
#include "gateway/metadata/filter.h"

#include <string.h>

struct answer {
    struct fetcher *fetcher;
    const struct fetcher_request *request;
    struct fetcher_head head;
    bool moved;                     /* to a private registry */
    bool awaits_json;               /* the body must be a JSON object, and has not begun */
    struct metadata_filter *filter; /* or NULL */
    enum cfs_outcome delivered;     /* of what the filter gave */
    struct fetcher_record record;
    size_t filled; /* of the block */
    struct gateway_packet packet;
};

static int send_block(struct answer *answer)
{
    struct gateway_frame *frame = &answer->packet.frame;
    if (frame->outcome == CFS_SERVED_UPSTREAM) {
        frame->sized = answer->request->sized;
        frame->length = answer->head.length;
        frame->moved = answer->moved;
    }
    if (frame->outcome == CFS_SERVED_UPSTREAM || frame->outcome == CFS_ABSENT)
        memcpy(frame->lines, answer->head.lines, sizeof frame->lines);
    int rc = gateway_send_packet(answer->request->client, &answer->packet, answer->filled);
    answer->filled = 0;
    return rc;
}

static enum cfs_outcome record(struct answer *answer, const void *data, size_t size)
{
    uint64_t limit = answer->fetcher->settings.record_limit;
    uint64_t recorded = atomic_fetch_add(&answer->fetcher->recorded_bytes, size) + size;
    if (limit && recorded > limit)
        return CFS_REFUSED_RECORD;
    return cfs_write_all(answer->record.fd, data, size) < 0 ? CFS_FAILED_GATEWAY
                                                            : CFS_SERVED_UPSTREAM;
}

/* A full block is held until more comes, so that the last one is never sent before the registry's
 * answer is known to be whole. */
static enum cfs_outcome deliver(struct answer *answer, const uint8_t *data, size_t size)
{
    enum cfs_outcome outcome =
        answer->record.fd < 0 ? CFS_SERVED_UPSTREAM : record(answer, data, size);
    answer->packet.frame.size += size;
    while (size > 0 && outcome == CFS_SERVED_UPSTREAM && !answer->request->head_only) {
        if (answer->filled == GATEWAY_BLOCK_SIZE && send_block(answer) < 0)
            return CFS_FAILED_GATEWAY;
        size_t part = CFS_MIN(size, GATEWAY_BLOCK_SIZE - answer->filled);
        memcpy(answer->packet.block + answer->filled, data, part);
        answer->filled += part;
        data += part;
        size -= part;
    }
    return outcome;
}

/* A registry may keep pages of its own, such as /metrics, where a package's name could stand. */
static bool could_be_json(struct answer *answer, const char *data, size_t size)
{
    static const char BLANK_OR_BOM[] = " \t\r\n\xef\xbb\xbf";
    for (; answer->awaits_json && size > 0; data++, size--) {
        answer->awaits_json = *data != '{';
        if (answer->awaits_json && (!*data || !strchr(BLANK_OR_BOM, *data)))
            return false;
    }
    return true;
}

static enum cfs_outcome outcome_of_filter(int rc)
{
    return rc == 0 ? CFS_SERVED_UPSTREAM : rc == -EFBIG ? CFS_REFUSED_SIZE : CFS_REFUSED_ANSWER;
}

static int take_rebuilt(void *context, const void *data, size_t size)
{
    struct answer *answer = context;
    answer->delivered = deliver(answer, data, size);
    return answer->delivered == CFS_SERVED_UPSTREAM ? 0 : -EIO;
}

static enum cfs_outcome deliver_rebuilt(struct answer *answer)
{
    int rc = metadata_filter_finish(answer->filter, take_rebuilt, answer);
    return rc == -EIO ? answer->delivered : outcome_of_filter(rc);
}

/* A registry that gives no date gives 0. */
static enum cfs_outcome deliver_date(struct answer *answer)
{
    const char *value = strchr(answer->head.lines, ':');
    time_t date = value ? curl_getdate(value + 1, NULL) : 0;
    cfs_autofree char *text = cfs_format("%jd\n", (intmax_t)CFS_MAX(date, 0));
    *answer->head.lines = '\0';
    return deliver(answer, (const uint8_t *)text, strlen(text));
}

static enum cfs_outcome take(void *context, const void *data, size_t size)
{
    struct answer *answer = context;
    if (answer->filter)
        return outcome_of_filter(metadata_filter_add(answer->filter, data, size));
    return could_be_json(answer, data, size) ? deliver(answer, data, size) : CFS_REFUSED_ANSWER;
}

static enum cfs_outcome fetch(struct answer *answer)
{
    struct fetcher *fetcher = answer->fetcher;
    struct fetcher_request request = *answer->request;
    bool recording = fetcher->record_dir >= 0 && !request.body.size;
    if (recording && fetcher_record_begin(fetcher->record_dir, &answer->record) < 0)
        return CFS_FAILED_GATEWAY;
    request.head_only = request.date || (request.head_only && !recording);
    char *date_header[] = {(char *)"last-modified", NULL};
    if (request.date)
        request.passed = (struct cfs_strings){date_header, 1};
    enum cfs_outcome outcome = fetcher_obtain(fetcher, &request, &answer->head, take, answer);
    if (outcome == CFS_SERVED_UPSTREAM && request.date)
        outcome = deliver_date(answer);
    else if (outcome == CFS_SERVED_UPSTREAM && answer->filter && !request.head_only)
        outcome = deliver_rebuilt(answer);
    cfs_autofree char *copy =
        cfs_format("%s%s", request.match->copy, request.date ? GATEWAY_DATE_COPY : "");
    if (outcome == CFS_SERVED_UPSTREAM && recording)
        return fetcher_record_keep(fetcher, &answer->record, copy);
    return outcome;
}

void fetcher_answer(struct fetcher *fetcher, const struct fetcher_request *asked)
{
    cfs_automatch struct cfs_match moved = {0};
    enum cfs_outcome outcome = fetcher_ask_private(fetcher, asked, &moved);
    struct fetcher_request request = *asked;
    request.match = moved.url ? &moved : asked->match;
    const struct cfs_form *form = request.match->form;
    cfs_autofree struct answer *answer = cfs_alloc(sizeof *answer);
    answer->fetcher = fetcher;
    answer->request = &request;
    answer->moved = moved.url;
    answer->awaits_json = cfs_has_suffix(form->type, "json") && !form->type_unless_json;
    cfs_auto(metadata_filter) filter =
        metadata_filter_new(cfs_routes_json(fetcher->settings.routes), request.match);
    answer->filter = filter;
    json_auto_t *links = fetcher_new_links(fetcher, request.match);
    if (filter)
        metadata_filter_gather_links(filter, links);
    /* The length of what is rebuilt would tell of what was left out. */
    request.sized = request.sized && !filter && !request.match->git;
    answer->record.fd = -1;
    struct gateway_frame *frame = &answer->packet.frame;
    frame->outcome = CFS_SERVED_UPSTREAM;

    if (outcome == CFS_SERVED_UPSTREAM)
        outcome = fetch(answer);
    fetcher_record_end(&answer->record);
    if (outcome == CFS_SERVED_UPSTREAM)
        fetcher_remember_links(request.match->url, links);
    *frame = (struct gateway_frame){.size = frame->size, .outcome = outcome, .last = true};
    if (outcome != CFS_SERVED_UPSTREAM)
        frame->size = answer->filled = 0;
    send_block(answer);
}
