/* Changing a node's attributes. Only a new size touches its bytes. */
#include "internal.h"

static struct timespec chosen(struct timespec time, struct timespec now)
{
    return time.tv_nsec == UTIME_NOW ? now : time;
}

uint32_t view_mode_after(const struct cfs_caller *caller, uint32_t mode)
{
    if (!caller || !caller->drop_set_id || S_ISDIR(mode))
        return mode;
    return mode & ~(S_ISUID | (mode & S_IXGRP ? S_ISGID : 0));
}

static int try_setattr(struct cfs_view *view, const struct cfs_caller *caller, uint64_t node,
                       unsigned which, const struct stat *values, struct stat *out)
{
    bool emptying = (which & CFS_SET_SIZE) && values->st_size == 0;
    int rc = view_keep_up(view);
    if (rc < 0 && (!emptying || rc == -EWOULDBLOCK))
        return rc;
    VIEW_GUARD(view_enter(view));
    if (view_answered(view, caller))
        return view_stat_id(view, node, out);
    struct lookup found;
    CFS_TRY(which & CFS_SET_SIZE ? view_get_file(view, node, &found)
                                 : view_get(view, node, &found));
    if ((which & CFS_SET_SIZE) && values->st_size < 0)
        return -EINVAL;
    CFS_TRY(view_copy_up(view, &found));

    struct attrs attrs = found.attrs;
    attrs.ctime = view_stamp(view);
    attrs.mode = view_mode_after(caller, attrs.mode);
    if (which & CFS_SET_MODE)
        attrs.mode = (attrs.mode & S_IFMT) | (values->st_mode & ALLPERMS);
    if (which & CFS_SET_UID)
        attrs.uid = values->st_uid == view->options.uid ? OWNER : values->st_uid;
    if (which & CFS_SET_GID)
        attrs.gid = values->st_gid == view->options.gid ? OWNER : values->st_gid;
    if (which & CFS_SET_SIZE) {
        attrs.size = (uint64_t)values->st_size;
        attrs.mtime = attrs.ctime;
    }
    if (which & CFS_SET_ATIME)
        attrs.atime = chosen(values->st_atim, attrs.ctime);
    if (which & CFS_SET_MTIME)
        attrs.mtime = chosen(values->st_mtim, attrs.ctime);

    if (attrs.size != found.attrs.size) {
        CFS_TRY(view_resize(view, caller, &found, &attrs));
    } else {
        record_node(view_begin(view), node, &attrs);
        /* Go makes a directory writable before it can delete from it. */
        CFS_TRY(view_commit(view, caller, 0, which == CFS_SET_MODE ? CHANGE_TIDIES : CHANGE_ADDS));
    }
    return view_stat_id(view, node, out);
}

int cfs_view_setattr(struct cfs_view *view, const struct cfs_caller *caller, uint64_t node,
                     unsigned which, const struct stat *values, struct stat *out)
{
    int rc = -ERESTART;
    while (rc == -ERESTART)
        rc = try_setattr(view, caller, node, which, values, out);
    return rc;
}
