#!/usr/bin/env bats
# The boundaries between the command line, the keeper, the server and everyone else's processes.
# shellcheck disable=SC2030,SC2031 # a test and its teardown share one shell

load helpers
load inject
load promotion

setup() {
    common_setup
    started=()
}

teardown() {
    local pid
    for pid in "${started[@]}"; do
        kill -CONT "$pid" 2>/dev/null || true
        kill "$pid" 2>/dev/null || true
    done
    common_teardown
}

is_gone() {
    ! grep -qs '^State:.*[RSDT] ' "/proc/$1/status"
}

is_named() {
    [ "$(cat "/proc/$1/comm")" = "$2" ]
}

has_new_server() {
    [ "$(view_field a server_pid)" != "$1" ]
}

restart_server() {
    local server
    server=$(view_field a server_pid)
    kill -9 "$server"
    eventually has_new_server "$server"
    ls a >/dev/null
}

# namesake [WRAPPER]...: starts a sleep that has a keeper's name, and works in the folder theirs/.
namesake() {
    [ -e carrelfs-keeper ] || cp /bin/sleep carrelfs-keeper
    (cd theirs && exec "$@" ../carrelfs-keeper 600) 3>&- &
    started+=($!)
    eventually is_named $! carrelfs-keeper
}

@test "a process with a keeper's name and a FIFO for its record does not hold up umount" {
    needs_root
    mount_view a
    mkdir theirs
    mkfifo theirs/mount.json
    namesake setpriv --reuid "$NOBODY" --regid "$NOBODY" --clear-groups
    namesake unshare --mount --propagation slave
    namesake env
    timeout 20 carrelfs umount a
    [ "$(view_field a mounted)" = false ]
}

@test "umount does not take another's process for the keeper, whatever its record says" {
    needs_root
    mkdir theirs
    local sandbox
    for sandbox in "setpriv --reuid $NOBODY --regid $NOBODY --clear-groups" \
        'unshare --mount --propagation slave' 'unshare --user --map-root-user'; do
        mount_view a
        # shellcheck disable=SC2086 # it is a command and its arguments
        namesake $sandbox
        jq ".keeper_pid = ${started[-1]}" store/views/a/mount.json >theirs/mount.json
        timeout 20 carrelfs umount a
        run ! is_gone "${started[-1]}"
        [ "$(view_field a mounted)" = false ]
    done
}

@test "the keeper and the server are programs of their own, and get no environment" {
    SOME_TOKEN=hunter2 mount_view a
    local program pid
    for program in keeper server; do
        pid=$(view_field a "${program}_pid")
        [ "/proc/$pid/exe" -ef "$BUILD/fs/carrelfs-$program" ]
        # A sanitized build passes on the sanitizers' options.
        run -1 grep -zv '^[A-Z]*SAN_OPTIONS=' "/proc/$pid/environ"
        run -1 "$BUILD/fs/carrelfs-$program" 3>&-
        [[ $output == *"not for running by hand"* ]]
    done
}

@test "each program has only its own side's code" {
    has() { nm --defined-only "$BUILD/fs/$1" | grep " [Tt] $2\$" >/dev/null; }
    has carrelfs-server view_replay
    has carrelfs-keeper cfs_blobs_adopt
    has carrelfs cfs_store_key
    local stranger
    for stranger in carrelfs:{view_replay,view_index_load} \
        carrelfs-keeper:{view_replay,cfs_store_key,cfs_builder_new} \
        carrelfs-server:{cfs_blobs_adopt,keeper_point_attach,cfs_store_key,cfs_builder_new}; do
        run ! has "${stranger%:*}" "${stranger#*:}"
    done
}

@test "a restarted server has new addresses" {
    [ "$(cat /proc/sys/kernel/randomize_va_space)" != 0 ] || cannot "addresses are not randomised"
    mount_view a
    stack() { grep '\[stack\]' "/proc/$(view_field a server_pid)/maps" | cut -d' ' -f1; }
    before=$(stack)
    restart_server
    [ -n "$before" ]
    [ "$(stack)" != "$before" ]
}

@test "a keeper restarts the server that it began with, even after an upgrade" {
    needs_fuse
    mkdir bin a
    cp "$BUILD"/fs/carrelfs{,-keeper,-server} bin/
    bin/carrelfs mount a a
    echo kept >a/file
    cp --remove-destination /bin/false bin/carrelfs-server
    restart_server
    [ "$(cat a/file)" = kept ]
    carrelfs umount a
    rm bin/carrelfs-server
    refused 1 "not fully installed" bin/carrelfs mount a a
}

# confined_first COMMAND...: it opens a journal, an index or a principal's log, but only in processes
# that have already loaded their seccomp filter, which is the last step of confinement.
confined_first() {
    traced -f -y -e trace=openat,seccomp,clone,clone3 "$@" >/dev/null
    awk '
        /seccomp\(SECCOMP_SET_MODE_FILTER.*filter=/ { confined[$1] = filtered[$1] = 1 }
        /clone.* = [0-9]+$/ && confined[$1] { confined[$NF] = 1 }
        /openat\(.*(journal\.[01]"|index\.db"|audit\/a>, "[^.]).*O_RD/ && !/O_DIRECTORY|packages\/index/ {
            opens[NR] = $0; by[NR] = $1; early[NR] = !confined[$1]
        }
        END {
            for (line in opens) {
                seen = 1
                # A thread may be seen at work before the call that made it has returned.
                if (early[line] && (!confined[by[line]] || filtered[by[line]])) { print opens[line]; bad = 1 }
            }
            exit bad || !seen
        }' "$T/inject.trace"
}

@test "only a confined process opens a view's journal, index or audit log" {
    needs_strace
    import_sample_base
    mount_view a
    put a made
    carrelfs umount a
    confined_first sh -c 'carrelfs mount a a && carrelfs umount a'
    confined_first carrelfs promote a npm
    confined_first carrelfs base suggest
    confined_first carrelfs fsck
    confined_first carrelfs trace "$(digest_of made)"
    echo new >seed/new
    carrelfs base import seed
    confined_first carrelfs view rebase a
}

# Leaves a view of a on the base $old, and another base, $unused, that no view is on.
two_old_bases() {
    import_sample_base
    mount_view a
    old=$(view_field a base)
    echo 1 >seed/new
    carrelfs base import seed
    unused=$(cat store/current)
    echo 2 >seed/new
    carrelfs base import seed
}

@test "nothing in the folder that a server writes decides which bases are kept" {
    two_old_bases
    carrelfs umount a
    local file
    for file in view.json status.json; do echo damaged >"store/views/a/state/$file"; done
    carrelfs base rm "$unused"
    refused 1 "in use by the view of a" carrelfs base rm "$old"
    carrelfs gc --expire-bases 0s --json | jq -e '.bases == [] and .warnings == []'
}

@test "a view whose view.json is damaged stops the removal of bases only while it is mounted" {
    two_old_bases
    echo damaged >store/views/a/view.json
    refused 1 "mounted view of a" carrelfs base rm "$unused"
    carrelfs umount a
    carrelfs base rm "$unused"
    carrelfs gc --expire-bases 0s --json | jq -e --arg old "$old" '.bases == [$old]'
}

@test "a server cannot put off its view's expiry, or hold up a command with its status file" {
    mount_view a
    carrelfs umount a
    echo '{"saved": 9000000000000000000}' >store/views/a/state/status.json
    [ "$(view_field a last_used | cut -c-4)" -le "$(date -d tomorrow +%Y)" ]
    truncate -s 100G store/views/a/state/status.json
    timeout 20 carrelfs view show a
    rm store/views/a/state/status.json
    mkfifo store/views/a/state/status.json
    timeout 20 carrelfs view show a
}

@test "a server that is stuck does not hold up trace or mount" {
    mount_view a
    echo made >a/file
    server=$(view_field a server_pid)
    kill -STOP "$server"
    started+=("$server")
    timeout 60 carrelfs trace "$(echo made | sha256sum | cut -c-64)" >traced 2>&1 3>&- &
    tracer=$!
    refused 1 "already mounted" timeout 60 carrelfs mount b a
    wait "$tracer"
    grep "latest writes of a may be missing.*does not answer" traced
}

@test "a server whose request loop fails is restarted" {
    needs_strace
    mount_view a
    echo kept >a/file
    server=$(view_field a server_pid)
    strace -qq -f -o trace -p "$server" -P /dev/fuse -e trace=read -e inject=read:error=EIO 3>&- &
    started+=($!)
    # Each of these is a request, and the read of the one after it fails.
    has_failed() { stat -f a >/dev/null; grep -qs INJECTED trace; }
    eventually has_failed
    eventually is_gone "$server"
    [ "$(cat a/file)" = kept ]
    [ "$(view_field a restarts)" = 1 ]
}

@test "without Landlock, mount says so and doctor warns" {
    needs_strace
    needs_fuse
    mkdir a
    without() { traced -e trace=landlock_create_ruleset -e inject=all:error=ENOSYS "$@"; }
    run -0 --separate-stderr without carrelfs mount a a
    # shellcheck disable=SC2154 # run sets it
    [[ $stderr == "carrelfs: "*"no Landlock"* ]]
    run without carrelfs doctor --json
    jq -e 'any(.checks[]; .name == "landlock" and .status == "warning")' <<<"$output"
}

@test "the keeper paces its answers while the view is mounted" {
    needs_strace
    echo '{"seal_delay_ms": 0}' >config.json
    mount_view a
    keeper=$(view_field a keeper_pid)
    strace -qq -f -o trace -p "$keeper" -e trace=nanosleep,clock_nanosleep 3>&- &
    started+=($!)
    # An answer that is already late is not delayed, so it may take a few files.
    has_waited() { head -c 1000000 /dev/urandom >a/file; grep -qs sleep trace; }
    eventually has_waited
}

# race STORE: mounts p, and q of that store, on one folder at once. Leaves who got it in $winners.
race() {
    carrelfs mount p dir 2>p.said 3>&- &
    local first=$!
    winners=''
    if carrelfs --store "$1" mount q dir 2>q.said; then winners+=q; fi
    if wait "$first"; then winners+=p; fi
}

@test "of two mounts on one folder at once, one succeeds" {
    needs_fuse
    mkdir dir
    for _ in $(seq 10); do
        race "$T/store"
        [ "${#winners}" = 1 ]
        grep "already mounted at" p.said q.said
        [ "$(grep -c " $T/dir " /proc/self/mounts)" = 1 ]
        [ "$(view_field "$winners" dir)" = "$T/dir" ]
        carrelfs umount dir
    done
}

@test "a mount that lands on another store's is taken away again" {
    needs_strace
    needs_fuse
    needs_root
    mkdir dir
    # The keeper of q has found the folder free, and is held just before it mounts.
    traced -f -e trace=mount -e inject=mount:delay_enter=3s \
        carrelfs --store "$T/other" mount q dir 2>said 3>&- &
    late=$!
    eventually grep -qs 'mount(' inject.trace
    carrelfs mount p dir || cannot "the machine is too slow to mount within the delay"
    echo "of p" >dir/file
    status=0
    wait "$late" || status=$?
    [ "$status" = 1 ]
    grep "already mounted at" said
    [ "$(cat dir/file)" = "of p" ]
}

@test "a view whose lock file was deleted still has one mount at a time" {
    mount_view a
    echo kept >a/file
    rm store/views/a/lock
    mkdir again
    refused 1 "already mounted" carrelfs mount a again
    refused 1 "is mounted" carrelfs view rm a
    [ "$(view_field a mounted)" = true ]
    remount_view a
    [ "$(cat a/file)" = kept ]
}

@test "view show and doctor notice a keeper that died" {
    keepers_are() {
        run carrelfs doctor --json
        jq -e --arg status "$1" 'any(.checks[]; .name == "keepers" and .status == $status)' <<<"$output"
    }
    mount_view a
    keeper=$(view_field a keeper_pid) server=$(view_field a server_pid)
    kill -9 "$keeper"
    eventually is_gone "$keeper"
    carrelfs view show a | grep "its keeper died"
    [ "$(view_field a keeper_died)" = true ]
    keepers_are failed
    kill -9 "$server"
    eventually is_gone "$server"
    says_both() { carrelfs view show a | grep "keeper and server died"; }
    eventually says_both
    keepers_are failed
    carrelfs mount a a
    run ! view_field a keeper_died
    keepers_are ok
}

# bats test_tags=slow
@test "a rebase that is killed at any step leaves the view whole, on one base or the other" {
    two_old_bases
    echo own >a/own
    mv a/large a/moved
    carrelfs umount a
    is_whole() {
        local base
        base=$(view_field a base)
        carrelfs fsck
        mount_view a
        [ "$(view_field a base)" = "$base" ]
        [ "$(cat a/own)" = own ]
        cmp a/moved seed/large
        if [ "$base" = "$old" ]; then [ ! -e a/new ]; else [ "$(cat a/new)" = 2 ]; fi
        carrelfs umount a
    }
    inject_sweep KILL is_whole carrelfs view rebase a
}
