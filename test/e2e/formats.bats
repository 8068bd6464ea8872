#!/usr/bin/env bats
# A store that a release wrote must open, whole, in every later one. test/formats/ has one for each
# format; a change that fails here needs a migration, not a new archive.

load helpers

setup() {
    common_setup
}

teardown() {
    common_teardown
}

opens_whole() {
    needs_fuse
    tar --no-same-owner -xpzf "$REPO/test/formats/$1.tar.gz"
    carrelfs fsck
    local view
    for view in saved crashed; do
        mount_view "$view"
        "$REPO/test/formats/show" "$view" | sed "s/ $(id -u):$(id -g) links/ 0:0 links/" |
            diff "shown/$view" -
        carrelfs verify --key keys.pem "$view"
        echo new >"$view/new"
        carrelfs umount "$view"
    done
    [ "$(carrelfs trace --principal saved --json | jq -c '[.edges[] | [.from, .to]] | unique')" = \
        '[["saved","crashed"]]' ]
    carrelfs base import shown
    carrelfs gc
    carrelfs fsck
}

@test "a store of format 1 opens whole" {
    opens_whole 1
}

@test "the format that is written today has a store among the fixtures" {
    carrelfs key export >/dev/null
    [ -e "$REPO/test/formats/$(cat store/format).tar.gz" ]
}
