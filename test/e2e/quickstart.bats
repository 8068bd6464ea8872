#!/usr/bin/env bats
# conf/quickstart, as a new user runs it, but on the program that is already built.
# bats file_tags=slow

load helpers

setup() {
    common_setup
    needs_fuse
    mkdir tmp
    quickstart=(env CARRELFS_BUILD="$BUILD" CARRELFS_TEST_TMP="$T/tmp" "$REPO/conf/quickstart")
}

teardown() {
    common_teardown
}

left_nothing() {
    [ -z "$(ls -A tmp)" ] && ! grep -F "$T/tmp" /proc/self/mounts
}

@test "quickstart shows the main job and cleans up" {
    run -0 "${quickstart[@]}"
    [[ $output == *"finds neither"*"Disk saved  "[1-9]*" MiB"*"principal  agent-a"*"1 verified, 0 failed"* ]]
    [[ $output == *"--network packages"*"added 1 package"*"the gateway refused"* ]]
    left_nothing
}

@test "quickstart cleans up after Ctrl-C with a view mounted" {
    # A terminal signals the whole job, and a shell starts background jobs with SIGINT ignored.
    setsid "${INTERRUPTIBLE[@]}" "${quickstart[@]}" >log 2>&1 3>&- &
    job=$!
    eventually grep -qF "npm ci --offline" log
    kill -INT -- "-$job"
    status=0
    wait "$job" || status=$?
    [ "$status" = 130 ]
    left_nothing
}
