/* Extended attributes: the computed provenance, and the agent's own under "user.". */
#include "internal.h"

#include "common/attest/encoding.h"

#include <linux/limits.h>
#include <sys/xattr.h>

#define USER_PREFIX "user."
#define NAMES_MAX (32 * CFS_KIB) /* so that a list always fits what the kernel allows */

enum computed { SHA256_XATTR, ORIGIN_XATTR, PRINCIPAL_XATTR, PROVENANCE_XATTR, SIGNER_XATTR };
static const char *const COMPUTED[] = {CFS_XATTR_SHA256, CFS_XATTR_ORIGIN, CFS_XATTR_PRINCIPAL,
                                       CFS_XATTR_PROVENANCE, CFS_XATTR_SIGNER};

void view_provenance(const struct cfs_view *view, const struct lookup *file, struct provenance *out)
{
    if (file->attrs.place == PLACE_BASE) {
        const struct cfs_entry *entry = &file->entry;
        out->statement = cfs_entry_statement(entry);
        out->signature = *entry->signature;
        out->signer = *entry->signer;
        return;
    }
    out->statement = view_statement(view, &file->attrs);
    out->signature = file->attrs.seal.signature;
    out->signer = view->signer;
    const struct bytes *earlier = file->node->extra[EXTRA_EARLIER_SIGNER];
    if (earlier) {
        struct cfs_cursor cursor = {earlier->data, earlier->size, false};
        cfs_take_into(&cursor, &out->signer, sizeof out->signer);
        out->statement.principal = CFS_OPERATOR;
        out->statement.purl = cursor.left ? (const char *)cursor.data : NULL;
    }
}

static int get_computed(struct cfs_view *view, struct lookup *file, enum computed which,
                        struct cfs_buf *out)
{
    if (which == SHA256_XATTR || which == PROVENANCE_XATTR) {
        CFS_TRY(view_seal_now(view, file->id));
        CFS_TRY(view_get(view, file->id, file));
    }
    struct provenance provenance;
    view_provenance(view, file, &provenance);
    const struct cfs_statement *statement = &provenance.statement;
    switch (which) {
    case SHA256_XATTR:
        cfs_text_add(out, cfs_hex(&statement->digest).text);
        break;
    case ORIGIN_XATTR:
        cfs_text_add(out, cfs_origin_name(statement->origin));
        break;
    case PRINCIPAL_XATTR:
        cfs_text_add(out, statement->principal);
        break;
    case PROVENANCE_XATTR:
        cfs_statement_envelope(statement, &provenance.signer.key, &provenance.signature, out);
        break;
    case SIGNER_XATTR:
        cfs_signer_envelope(&provenance.signer, statement->principal, out);
        break;
    }
    return 0;
}

struct xattr {
    const uint8_t *name, *value;
    uint32_t name_size, size;
};

static struct cfs_cursor own_xattrs(const struct node *node)
{
    size_t size = extra_size(node, EXTRA_XATTRS);
    return (struct cfs_cursor){size ? node->extra[EXTRA_XATTRS]->data : NULL, size, false};
}

static bool take_xattr(struct cfs_cursor *cursor, struct xattr *out)
{
    out->name_size = cfs_take_u8(cursor);
    out->name = cfs_take(cursor, out->name_size);
    out->size = cfs_take_u32(cursor);
    out->value = cfs_take(cursor, out->size);
    return !cursor->bad;
}

static void put_xattr(struct cfs_buf *out, const struct xattr *xattr)
{
    cfs_buf_u8(out, (uint8_t)xattr->name_size);
    cfs_buf_add(out, xattr->name, xattr->name_size);
    cfs_buf_u32(out, xattr->size);
    cfs_buf_add(out, xattr->value, xattr->size);
}

static bool is_named(const struct xattr *xattr, const char *name)
{
    return strlen(name) == xattr->name_size && memcmp(xattr->name, name, xattr->name_size) == 0;
}

char *view_prefetched_purl(const struct node *node)
{
    struct xattr xattr;
    for (struct cfs_cursor cursor = own_xattrs(node); take_xattr(&cursor, &xattr);)
        if (is_named(&xattr, CFS_XATTR_PREFETCHED))
            return cfs_memdup(xattr.value, xattr.size);
    return NULL;
}

int cfs_view_getxattr(struct cfs_view *view, uint64_t node, const char *name, struct cfs_buf *out)
{
    /* The kernel asks for security.capability before writes. */
    if (!cfs_has_prefix(name, USER_PREFIX))
        return -ENODATA;
    VIEW_GUARD(view_enter(view));
    struct lookup found;
    CFS_TRY(view_get(view, node, &found));
    for (enum computed i = 0; i < CFS_COUNT(COMPUTED) && S_ISREG(found.attrs.mode); i++)
        if (strcmp(name, COMPUTED[i]) == 0)
            return get_computed(view, &found, i, out);
    struct xattr xattr;
    for (struct cfs_cursor cursor = own_xattrs(found.node); take_xattr(&cursor, &xattr);) {
        if (is_named(&xattr, name)) {
            cfs_buf_add(out, xattr.value, xattr.size);
            return 0;
        }
    }
    return -ENODATA;
}

int cfs_view_listxattr(struct cfs_view *view, uint64_t node, struct cfs_buf *out)
{
    VIEW_GUARD(view_enter(view));
    struct lookup found;
    CFS_TRY(view_get(view, node, &found));
    for (size_t i = 0; i < CFS_COUNT(COMPUTED) && S_ISREG(found.attrs.mode); i++)
        cfs_buf_add(out, COMPUTED[i], strlen(COMPUTED[i]) + 1);
    struct xattr xattr;
    for (struct cfs_cursor cursor = own_xattrs(found.node); take_xattr(&cursor, &xattr);) {
        cfs_buf_add(out, xattr.name, xattr.name_size);
        cfs_buf_u8(out, '\0');
    }
    return 0;
}

/* Sets `name` to `replacement`, or removes it if that is NULL. */
static int change_xattr(struct cfs_view *view, const struct cfs_caller *caller, uint64_t node,
                        const char *name, const struct xattr *replacement, int flags)
{
    VIEW_GUARD(view_enter(view));
    if (view_answered(view, caller))
        return 0;
    struct lookup found;
    CFS_TRY(view_get(view, node, &found));
    cfs_autobuf struct cfs_buf all = {0};
    bool existed = false;
    size_t names = replacement ? replacement->name_size + 1 : 0;
    struct xattr xattr;
    for (struct cfs_cursor cursor = own_xattrs(found.node); take_xattr(&cursor, &xattr);) {
        if (is_named(&xattr, name)) {
            existed = true;
            continue;
        }
        put_xattr(&all, &xattr);
        names += xattr.name_size + 1;
    }
    if (flags & (existed ? XATTR_CREATE : XATTR_REPLACE))
        return existed ? -EEXIST : -ENODATA;
    if (replacement)
        put_xattr(&all, replacement);
    if (all.size > CFS_XATTRS_MAX || names > NAMES_MAX)
        return -ENOSPC;

    CFS_TRY(view_copy_up(view, &found));
    CFS_TRY(view_admit(view, found.node, &found.attrs,
                       all.size + extra_size(found.node, EXTRA_TARGET)));
    found.attrs.ctime = view_stamp(view);
    struct cfs_buf *txn = view_begin(view);
    record_node(txn, node, &found.attrs);
    record_extra(txn, node, EXTRA_XATTRS, all.data, all.size);
    return view_commit(view, caller, 0, replacement ? CHANGE_ADDS : CHANGE_TIDIES);
}

int cfs_view_setxattr(struct cfs_view *view, const struct cfs_caller *caller, uint64_t node,
                      const char *name, const void *value, size_t size, int flags)
{
    if (!cfs_has_prefix(name, USER_PREFIX))
        return -EOPNOTSUPP;
    if (strcmp(name, USER_PREFIX) == 0)
        return -EINVAL;
    if (strlen(name) > XATTR_NAME_MAX)
        return -ERANGE;
    if (size > CFS_XATTR_VALUE_MAX)
        return -E2BIG;
    /* Taken and ignored, so that copying a file with its xattrs into a view works. */
    if (cfs_has_prefix(name, CFS_XATTR_PREFIX))
        return 0;
    CFS_TRY(view_keep_up(view));
    struct xattr xattr = {(const uint8_t *)name, value, (uint32_t)strlen(name), (uint32_t)size};
    return change_xattr(view, caller, node, name, &xattr, flags);
}

int view_mark_prefetched(struct cfs_view *view, uint64_t node, const char *purl)
{
    struct xattr xattr = {(const uint8_t *)CFS_XATTR_PREFETCHED, (const uint8_t *)purl,
                          (uint32_t)strlen(CFS_XATTR_PREFETCHED), (uint32_t)strlen(purl)};
    return change_xattr(view, NULL, node, CFS_XATTR_PREFETCHED, &xattr, 0);
}

int cfs_view_removexattr(struct cfs_view *view, const struct cfs_caller *caller, uint64_t node,
                         const char *name)
{
    if (cfs_has_prefix(name, CFS_XATTR_PREFIX))
        return -EPERM;
    (void)view_keep_up(view);
    return change_xattr(view, caller, node, name, NULL, XATTR_REPLACE);
}
