#!/usr/bin/env bats
# Mounting, and the commands on views.

load helpers

setup() {
    common_setup
    import_sample_base
}

teardown() {
    common_teardown
}

@test "view show has the process ids only while the view is mounted" {
    mount_view a --quota 5M --max-files 77
    carrelfs view show a --json | jq -e --arg dir "$T/a" '.principal == "a" and .mounted and .dir == $dir'
    kill -0 "$(view_field a server_pid)" "$(view_field a keeper_pid)"
    run -0 carrelfs view show a
    [[ $output == *"at $T/a"*"77 files, 5.0 MiB"* ]]
    carrelfs umount a
    run ! mountpoint -q a
    carrelfs view show a --json | jq -e '(.mounted or has("server_pid") or has("keeper_pid")) | not'
}

@test "view list shows each view and its base" {
    [ "$(carrelfs view list --json)" = "[]" ]
    mount_view b --base none
    mount_view a
    [ -z "$(ls -A b)" ]
    carrelfs umount b
    carrelfs view list --json |
        jq -e 'map([.principal, .mounted, (.base | length)]) == [["a", true, 64], ["b", false, 0]]'
    run -0 carrelfs view list
    [[ ${lines[1]} == "a "*"$T/a" && ${lines[2]} == "b "*none* ]]
}

@test "a view keeps its base until it is rebased, and then keeps its changes" {
    mount_view a
    echo own >a/own
    rm a/small
    mkdir more
    echo newer >more/newer
    carrelfs base import more
    remount_view a
    [ ! -e a/newer ]
    carrelfs umount a
    carrelfs view rebase a
    mount_view a
    [ "$(cat a/own a/newer)" = $'own\nnewer' ]
    [ ! -e a/small ]
}

@test "view reset brings the base back, and view rm removes the view" {
    mount_view a
    rm -r a/tree
    echo own >a/own
    carrelfs umount a
    carrelfs view reset a
    mount_view a
    diff -r --no-dereference seed a
    carrelfs umount a
    carrelfs view rm a
    [ "$(carrelfs view list --json)" = "[]" ]
    grep -raq "view reset" "$CARRELFS_STORE/audit/operator"
    grep -raq "view rm" "$CARRELFS_STORE/audit/operator"
}

@test "--owner takes numbers and names" {
    needs_root
    mount_view a --owner 1234:5678
    [ "$(stat -c %u:%g a a/small)" = $'1234:5678\n1234:5678' ]
    mount_view b --owner nobody
    [ "$(stat -c %u:%g b/small)" = "$(id -u nobody):$(id -g nobody)" ]
    mount_view c --owner 1234:root
    [ "$(stat -c %u:%g c/small)" = 1234:0 ]
}

@test "mount -f stays until a signal or umount, then saves and exits 0" {
    needs_fuse
    mkdir a
    for way in INT TERM umount; do
        carrelfs mount a a -f 3>&- &
        pid=$!
        eventually mountpoint -q a
        echo "$way" >>a/log
        if [ "$way" = umount ]; then carrelfs umount a; else kill "-$way" "$pid"; fi
        wait "$pid"
        run ! mountpoint -q a
    done
    mount_view a
    [ "$(cat a/log)" = $'INT\nTERM\numount' ]
}

@test "a mount point may have spaces and commas, and be given as a relative path" {
    needs_fuse
    mkdir "my cache, 1"
    carrelfs --store store mount a "./my cache, 1/"
    cmp seed/small "my cache, 1/small"
    carrelfs umount "my cache, 1"
}

@test "the store's directories are 0700 and its keys 0600, whatever the umask" {
    umask 0
    export CARRELFS_STORE=$T/new
    mount_view a
    echo own >a/own
    carrelfs umount a
    [ -z "$(find new -type d ! -perm 700)" ]
    [ "$(grep -rl "PRIVATE KEY" new | xargs stat -c %a | sort -u)" = 600 ]
}
