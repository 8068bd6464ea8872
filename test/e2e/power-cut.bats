#!/usr/bin/env bats
# A copy of a disk image that is in use has just what reached the disk, as after a power cut.

load helpers
load disk

setup() {
    common_setup
    stopped=()
}

teardown() {
    ((${#stopped[@]} == 0)) || kill -CONT "${stopped[@]}"
    if [ -n "${writer:-}" ]; then
        kill "$writer"
        wait "$writer" || true
    fi
    common_teardown
}

has_promised() {
    [ "$(wc -l <promises)" -ge "$1" ]
}

are_stopped() {
    local pid
    for pid; do
        ! grep -qs '^State:\s*[RSD]' "/proc/$pid/task/"*/status || return 1
    done
}

# The kernel may write to the disk meanwhile, so the copy is made again until it holds still.
cut_power() {
    cp promises "cut-$1.promises"
    stopped=("$(view_field a keeper_pid)" "$(view_field a server_pid)")
    kill -STOP "${stopped[@]}"
    eventually are_stopped "${stopped[@]}"
    until cp --sparse=always disk.img "cut-$1.img" && cmp -s disk.img "cut-$1.img"; do :; done
    kill -CONT "${stopped[@]}"
    stopped=()
}

@test "after a power cut all that was fsynced is there, with provenance for the bytes it has" {
    echo '{"seal_delay_ms": 20}' >config.json
    store_on_disk 128M
    mount_view a
    touch promises
    /usr/bin/python3 "$REPO/test/e2e/fixtures/promises.py" make a promises 3>&- &
    writer=$!
    local cut cuts=(1 10 25 45 70 100)
    for cut in "${cuts[@]}"; do
        eventually has_promised "$cut"
        cut_power "$cut"
    done
    kill "$writer"
    wait "$writer" || true
    writer=

    mkdir after
    for cut in "${cuts[@]}"; do
        use_store_on "cut-$cut"
        carrelfs mount a after
        /usr/bin/python3 "$REPO/test/e2e/fixtures/promises.py" check after "cut-$cut.promises"
        carrelfs verify after
        carrelfs umount after
        carrelfs fsck
    done
}

@test "after a power cut a base that was imported and a view that was unmounted are whole" {
    store_on_disk 64M
    import_sample_base
    mount_view a
    head -c 1M /dev/urandom | tee expected >a/own
    echo small >a/tree/small
    carrelfs umount a
    cp --sparse=always disk.img cut.img

    use_store_on cut
    carrelfs fsck
    mount_view a
    cmp a/own expected
    cmp a/large seed/large
    [ "$(cat a/tree/small)" = small ]
}
