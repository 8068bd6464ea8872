#!/usr/bin/env bats
# A view as a bind mount in an OCI container.
# shellcheck disable=SC2016 # the container's shell expands these
# bats file_tags=slow

load helpers
load runc
load small-project

setup_file() {
    small_project "$BATS_FILE_TMPDIR/project"
}

setup() {
    common_setup
}

teardown() {
    common_teardown
}

installs_from_the_base_as() {
    needs_runc
    carrelfs base import "$BATS_FILE_TMPDIR/project.cache/_cacache" --at npm/_cacache
    cp -r "$BATS_FILE_TMPDIR/project" work
    chown -R "$1:$1" work
    mount_view agent --owner "$1:$1"
    in_container "$1" "$T/agent" "$T/work" env PATH="$PATH" sh -ec '
        npm ci --no-audit --fetch-retries=0
        test ! -e /dev/fuse
        ls /sys/class/net >networks
        node -p "require(\"ms\")(\"1s\")" >/cache/result'
    [ "$(cat work/networks)" = lo ]
    [ "$(cat agent/result)" = 1000 ]
    [ "$(stat -c %u agent/result)" = "$1" ]
    [ "$(provenance principal agent/result)" = agent ]
    [ "$(view_field agent hit_files)" -gt 0 ]
}

@test "root in a runc container with no network installs from the base" {
    installs_from_the_base_as 0
}

@test "another user in a runc container with no network installs from the base" {
    installs_from_the_base_as 1234
}

@test "the example Containerfile sets what env prints" {
    mkdir plain
    # With none of this machine's registry settings, which env would pass on.
    diff <(env -i HOME="$T" "$BUILD/fs/carrelfs" env plain --at /cache --format docker \
        --store "$CARRELFS_STORE" --config "$CARRELFS_CONFIG" | sort) \
        <(sed -n 's/^ENV //p' "$REPO/conf/Containerfile" | sort)
}
