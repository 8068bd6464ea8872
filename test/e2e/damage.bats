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
