#!/usr/bin/env bats
# Equal content is stored once, and stays private.

load helpers

setup() {
    common_setup
}

teardown() {
    common_teardown
}

store_is_under() {
    (($(store_kib) < $1 * 1024))
}

# bats test_tags=slow
@test "ten principals that each write the same 50 MiB use under 65 MiB, while mounted" {
    head -c 50M /dev/urandom >data
    for i in {1..10}; do
        mount_view "p$i"
        cp data "p$i/copy"
    done
    for i in {1..10}; do
        eventually is_settled "p$i"
    done
    eventually store_is_under 65
    remount_view p7
    cmp data p7/copy
}

@test "content that the base holds is not stored again" {
    mkdir seed
    head -c 16M /dev/urandom >seed/data
    carrelfs base import seed
    mount_view a
    cp seed/data a/copy
    eventually is_settled a
    eventually store_is_under 20
    remount_view a
    cmp seed/data a/copy
    [ "$(provenance origin a/copy)" = self ]
}

@test "changing a shared file changes it for nobody else" {
    import_sample_base
    head -c 1M /dev/urandom >data
    for name in a b; do
        mount_view "$name"
        cp data "$name/shared"
        cp data "$name/twin"
        eventually is_settled "$name"
    done
    for file in a/shared a/large; do
        printf changed | dd of="$file" bs=1 seek=200000 conv=notrunc status=none
    done
    remount_view a
    remount_view b
    run -1 cmp data a/shared
    cmp -n 200000 data a/shared
    cmp data a/twin
    cmp data b/shared
    cmp seed/large b/large
}

@test "shared content outlives the view that wrote it first" {
    head -c 1M /dev/urandom >data
    for name in a b; do
        mount_view "$name"
        cp data "$name/shared"
        carrelfs umount "$name"
    done
    carrelfs view rm a
    mount_view b
    cmp data b/shared
}

@test "a damaged blob gives EIO and a log line, never wrong bytes" {
    head -c 1M /dev/urandom >data
    mount_view a
    cp data a/file
    echo sound >a/other
    digest=$(provenance sha256 a/file)
    carrelfs umount a
    blob=$CARRELFS_STORE/blobs/${digest:0:2}/$digest
    chmod u+w "$blob"
    printf damage | dd of="$blob" bs=1 seek=700000 conv=notrunc,fsync status=none

    mount_view a
    LC_ALL=C run ! dd if=a/file of=delivered bs=4K
    [[ $output == *"Input/output error"* ]]
    cmp -n "$(stat -c %s delivered)" data delivered
    grep "$digest" "$CARRELFS_STORE/views/a/log"
    (($(view_field a integrity_failures) > 0))
    [ "$(cat a/other)" = sound ]
}
