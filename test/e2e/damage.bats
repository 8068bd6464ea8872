#!/usr/bin/env bats
# Damage on the store's disk is reported, and is never passed off as good or quietly mended.

load helpers
load store

setup() {
    common_setup
    needs_fuse
}

teardown() {
    common_teardown
}

@test "gc does not heal a view's damaged file from another view's bytes, or from a base's" {
    random_file tree/shared 300000
    random_file tree/packed 300000
    give_view a tree/shared tree/packed
    flip_byte "$(blob_of tree/shared)" 5
    flip_byte "$(blob_of tree/packed)" 5
    give_view b tree/shared
    mv tree/shared .
    carrelfs base import tree
    mount_view a
    run -1 carrelfs gc
    [[ $output == *"the view of a"*"fsck --repair"* ]]
    run ! cmp a/shared shared
    run ! cmp a/packed tree/packed
    carrelfs fsck --repair
    cmp a/shared shared
    cmp a/packed tree/packed
    carrelfs gc
}

is_gone() {
    [[ ! -e /proc/$1 || $(cut -d' ' -f3 "/proc/$1/stat") == Z ]]
}

# kill_process keeper|server: of the view a.
kill_process() {
    local pid
    pid=$(jq ".$1_pid" store/views/a/mount.json)
    kill -9 "$pid"
    eventually is_gone "$pid"
}

crash() {
    kill_process keeper
    kill_process server
    carrelfs umount a
}

# The view a has a file that is sealed and that only its work file holds.
seal_without_keeper() {
    random_file expected 1M
    mount_view a
    kill_process keeper
    dd if=expected of=a/file bs=1M conv=fsync status=none
    eventually grep -q 'cannot seal and store' store/views/a/log
    WORK=$(echo store/views/a/state/work/*)
}

# Reads past the kernel's copy of the view's pages.
fails_to_read() {
    [[ $(dd if=a/file of=/dev/null bs=1M iflag=direct 2>&1) == *"Input/output error"* ]]
}

@test "a sealed file whose work file changed gives EIO, also after a remount, and fsck sees it" {
    seal_without_keeper
    carrelfs fsck
    flip_byte "$WORK" 500000
    fails_to_read
    cmp -n 300000 expected <(dd if=a/file bs=128K count=3 iflag=direct)
    run ! dd if=/dev/zero of=a/file bs=1 count=1 conv=notrunc
    run -1 carrelfs fsck
    [[ $output == *"(file): its bytes changed on disk after it was sealed"* ]]

    carrelfs umount a || true
    mount_view a
    [ "$(provenance sha256 a/file)" = "$(digest_of expected)" ]
    fails_to_read
    run -1 carrelfs verify a/file
    carrelfs fsck --repair
    [ ! -e a/file ]
    carrelfs umount a
}

@test "a seal that was shown outlasts a crash, so a work file cut short is not sealed anew" {
    echo '{"seal_delay_ms": 60000}' >config.json
    random_file expected 1M
    mount_view a
    cp expected a/file
    [ "$(provenance sha256 a/file)" = "$(digest_of expected)" ]
    crash
    truncate -s 200000 store/views/a/state/work/*
    run -1 carrelfs fsck
    mount_view a
    [ "$(provenance sha256 a/file)" = "$(digest_of expected)" ]
    fails_to_read
    rm a/file
}

@test "a sealed work file can still be written, and is stored by the next keeper" {
    seal_without_keeper
    echo more | tee -a expected >>a/file
    [ "$(provenance sha256 a/file)" = "$(digest_of expected)" ]
    carrelfs umount a || true
    mount_view a
    remount_view a
    cmp a/file expected
    [ -e "$(blob_of expected)" ]
    carrelfs fsck
}

# Leaves a crashed view whose journal has 20 synced files, and then one that was not synced. The
# server is stopped first, so that it cannot become idle and move the journal into the index.
crash_with_journal() {
    echo '{"seal_delay_ms": 60000}' >config.json
    mount_view a
    python3 - "$(view_field a server_pid)" <<'PYTHON'
import os, signal, sys
for i in [*range(20), "unsynced"]:
    with open(f"a/file-{i}", "w") as file:
        print(f"text of {i}.", file=file, flush=True)
        if i != "unsynced":
            os.fsync(file.fileno())
os.kill(int(sys.argv[1]), signal.SIGSTOP)
PYTHON
    crash
    JOURNAL=$(grep -l 'text of 19' store/views/a/state/journal.*)
}

damage_journal() {
    flip_byte "$JOURNAL" "$(grep -abo "text of $1\\." "$JOURNAL" | cut -d: -f1)"
}

@test "damage to synced changes in a journal stops a mount, and repair keeps the journal" {
    crash_with_journal
    damage_journal 5
    cp "$JOURNAL" damaged-journal
    refused 1 "its journal is damaged" carrelfs mount a a
    run -1 carrelfs fsck
    [[ $output == *"view a"*"its journal is damaged"* ]]
    cmp "$JOURNAL" damaged-journal

    carrelfs fsck --repair
    cmp store/damaged/journal-a-*/"${JOURNAL##*/}" damaged-journal
    mount_view a
    [ "$(cat a/file-4)" = "text of 4." ]
    [ ! -e a/file-6 ]
}

@test "run --rm does not leave to gc a view that it could not mount" {
    crash_with_journal
    damage_journal 5
    mkdir work
    refused 1 "its journal is damaged" env -C work carrelfs run a --rm -- true
    carrelfs gc
    [ -e "$JOURNAL" ]
}

@test "damage to the last synced change is not taken for a torn end, but a torn end still is" {
    crash_with_journal
    cp "$JOURNAL" whole
    damage_journal 19
    refused 1 "its journal is damaged" carrelfs mount a a
    cp whole "$JOURNAL"
    damage_journal unsynced
    carrelfs fsck
    mount_view a
    [ "$(cat a/file-19)" = "text of 19." ]
}

@test "the error for a damaged index says how to start afresh" {
    echo text >file
    give_view a file
    head -c 100 /dev/zero | dd of=store/views/a/state/index.db conv=notrunc status=none
    refused 1 "carrelfs view reset a" carrelfs mount a a
    carrelfs view reset a
    mount_view a
}
