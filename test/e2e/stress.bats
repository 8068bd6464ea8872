#!/usr/bin/env bats
# fio and stress-ng on several views at once, with gc running. CI runs this under ASan and TSan too.

load helpers

VIEWS=(a b c)

setup() {
    common_setup
    echo '{"seal_delay_ms": 20}' >config.json
    import_sample_base
    local view
    for view in "${VIEWS[@]}"; do mount_view "$view" --quota 1G --max-files 100000; done
    (while [ ! -e stop ]; do
        carrelfs gc >/dev/null || exit
        sleep 0.2
    done) 3>&- &
    collector=$!
}

teardown() {
    touch "$T/stop"
    [ -z "${collector:-}" ] || wait "$collector" || true
    common_teardown
}

# on_every_view FUNCTION: runs it on all views at once, and then checks the store.
on_every_view() {
    local view pid pids=() failed=0
    for view in "${VIEWS[@]}"; do
        "$1" "$T/$view" >"$view.log" 2>&1 3>&- &
        pids+=($!)
    done
    for pid in "${pids[@]}"; do wait "$pid" || failed=1; done
    tail -n 30 ./*.log
    [ "$failed" = 0 ]
    touch stop
    wait "$collector"
    collector=
    for view in "${VIEWS[@]}"; do
        carrelfs verify "$view"
        [ "$(view_field "$view" restarts)" = 0 ]
        carrelfs umount "$view"
        [ ! -s "store/views/$view/log" ] || { cat "store/views/$view/log" && false; }
    done
    carrelfs fsck
}

# Every view gets the same bytes, and pauses let files be sealed and copied again on the way.
run_fio() {
    local jobs=(--directory="$1" --randseed=1 --verify=crc32c --verify_fatal=1 --verify_state_save=0
        --name=random --rw=randwrite --bsrange=1k-64k --size=8M --fsync=64
        --name=paused --rw=write --bs=256k --size=2M --thinktime=100ms --thinktime_blocks=2
        --name=mapped --rw=randwrite --bs=4k --size=2M --ioengine=mmap
        --name=direct --rw=write --bs=64k --size=4M --direct=1
        --name=small --rw=write --bs=4k --filesize=8k --nrfiles=100 --openfiles=1)
    fio "${jobs[@]}" && sleep 0.5 && fio --verify_only "${jobs[@]}"
}

# Only stressors that keep to their folder: iomix, for one, drops the whole machine's caches.
run_stress_ng() {
    local group stressor options
    for group in "dentry dir dirdeep dirmany filename" "link symlink rename touch" \
        "access chmod chown utime xattr" "copy-file fallocate fpunch hdd seek" \
        "flock lockf lockofd fcntl mmap sync-file"; do
        options=()
        for stressor in $group; do options+=("--$stressor" 1); done
        stress-ng --temp-path "$1" --verify --timeout 1 --hdd-bytes 8M \
            --fallocate-bytes 8M --sync-file-bytes 8M --seek-size 8M --mmap-bytes 2M --mmap-file \
            --dirdeep-inodes 1000 --dir-dirs 500 --dentries 500 "${options[@]}" || return
    done
}

@test "fio reads back what it wrote" {
    on_every_view run_fio
}

@test "stress-ng's filesystem stressors find no fault" {
    on_every_view run_stress_ng
}
