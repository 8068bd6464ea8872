#!/usr/bin/env bats
# Slow work holds up nothing else. strace holds it at a system call, so no test here is timed.

load helpers
load inject

setup() {
    common_setup
    needs_strace
    echo '{"seal_delay_ms": 60000}' >config.json
    mkdir seed
    head -c 6M /dev/urandom >seed/large
    carrelfs base import seed >/dev/null
}

teardown() {
    let_go
    common_teardown
}

# hold PID CALL: every thread of the process stops at that system call, until let_go.
hold() {
    strace -f -qq -y -o held -p "$1" -e "trace=$2" -e "inject=$2:delay_enter=600s" 3>&- &
    tracer=$!
    eventually all_are_traced "$1"
}

let_go() {
    [ -n "${tracer:-}" ] || return 0
    kill -9 "$tracer" || true
    wait "$tracer" || true
    tracer=
}

# while_held CALL FILE COMMAND...: starts the command, and returns once the server is held at CALL
# on a file whose path has FILE in it.
while_held() {
    hold "$(view_field a server_pid)" "$1"
    "${@:3}" >answer 3>&- &
    slow=$!
    eventually grep -q "$2" held
}

the_view_goes_on() {
    # shellcheck disable=SC2016 # the inner shell expands it
    timeout -s KILL 30 sh -ec '[ ! -e a/missing ]; mkdir a/new; echo x >a/new/f; [ "$(ls a/new)" = f ]'
}

append() {
    echo more >>a/large
}

@test "a view goes on while the provenance of a fresh file is being worked out" {
    mount_view a
    cp seed/large a/own
    while_held pread64 state/work provenance sha256 a/own
    the_view_goes_on
    [ ! -s answer ]
    let_go
    wait "$slow"
    [ "$(<answer)" = "$(sha256sum <seed/large | cut -c-64)" ]
}

@test "provenance that was being worked out while the file changed is that of the new bytes" {
    mount_view a
    cp seed/large a/own
    while_held pread64 state/work provenance sha256 a/own
    echo more >>a/own
    let_go
    wait "$slow"
    [ "$(<answer)" = "$(sha256sum <a/own | cut -c-64)" ]
}

@test "a view goes on during an fsync" {
    mount_view a
    cp seed/large a/own
    while_held fsync state/work sync a/own
    the_view_goes_on
    kill -0 "$slow"
    let_go
    wait "$slow"
}

@test "a view goes on while a large base file is copied for an append" {
    mount_view a
    while_held fsync state/work append
    the_view_goes_on
    kill -0 "$slow"
    let_go
    wait "$slow"
    remount_view a
    cmp a/large <(cat seed/large - <<<more)
}

@test "a server that is killed during a slow append makes it once, and loses no later change" {
    mount_view a
    while_held fsync state/work append
    the_view_goes_on
    kill -9 "$(view_field a server_pid)"
    let_go
    wait "$slow"
    remount_view a
    cmp a/large <(cat seed/large - <<<more)
    [ "$(<a/new/f)" = x ]
    carrelfs fsck
}

@test "an append that is being copied is refused if the quota is used up meanwhile" {
    mount_view a --quota 8M
    while_held fsync state/work append
    head -c 4M /dev/urandom >a/other
    let_go
    local status=0
    wait "$slow" || status=$?
    [ "$status" = 1 ]
    cmp a/large seed/large
}

@test "a file that is revoked while it is being copied does not become the view's own" {
    mount_view a
    while_held fsync state/work append
    carrelfs revoke "$(sha256sum <seed/large | cut -c-64)" 3>&- &
    local revoker=$! status=0
    eventually eval '! stat --cached=never a/large'
    let_go
    wait "$slow" || status=$?
    wait "$revoker"
    [ "$status" = 1 ]
    [ ! -e a/large ]
}

@test "pages of a base file that are written back side by side all arrive" {
    mount_view a
    cp seed/large expected
    for file in a/large expected; do
        /usr/bin/python3 - "$file" <<'PYTHON'
import mmap, sys
with open(sys.argv[1], "r+b") as file, mmap.mmap(file.fileno(), 0) as pages:
    for offset in range(0, len(pages), 40960):
        pages[offset : offset + 7] = b"changed"
    pages.flush()
PYTHON
    done
    remount_view a
    cmp a/large expected
}

@test "a server that is killed while its keeper deduplicates is replaced at once" {
    echo '{"seal_delay_ms": 20}' >config.json
    mount_view a
    hold "$(view_field a keeper_pid)" sync_file_range
    head -c 1M /dev/urandom | tee expected >a/own
    eventually grep -q fresh- held
    kill -9 "$(view_field a server_pid)"
    the_view_goes_on
    let_go
    eventually is_settled a
    remount_view a
    cmp a/own expected
    carrelfs fsck
}

@test "an umount that takes more than a second shows how far it has come" {
    mount_view a
    echo one >a/one
    echo two >a/two
    hold "$(view_field a keeper_pid)" sync_file_range
    carrelfs umount a 2>said 3>&- &
    local unmounting=$!
    eventually grep -q 'files sealed and saved: 0 of 2' said
    let_go
    wait "$unmounting"
}
