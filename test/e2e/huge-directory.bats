#!/usr/bin/env bats
# A directory as large as a large install makes.
# bats file_tags=slow

load helpers

setup() {
    common_setup
}

teardown() {
    common_teardown
}

@test "100,000 files are made, and listed while they change, on 1,024 descriptors" {
    (ulimit -n 1024 && mount_view a)
    (cd a && syscalls huge_directory 100000)
    [ "$(view_field a restarts)" = 0 ]
    (ulimit -n 1024 && remount_view a)
    [ "$(find a/huge -mindepth 1 | wc -l)" = 100000 ]
    [ "$(cat a/huge/99999)" = 99999 ]
}
