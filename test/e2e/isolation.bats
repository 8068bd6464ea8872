#!/usr/bin/env bats
# Nothing that one principal does shows in another's view.

load helpers

setup() {
    common_setup
    import_sample_base
}

teardown() {
    common_teardown
}

# Changes all that can be changed, and writes the bytes that the other view holds.
make_trouble() (
    cd a || return
    echo "a message" >note
    mkdir a-name-is-a-message
    echo "same bytes" >twin
    printf changed | dd of=large bs=1 seek=1000 conv=notrunc status=none
    chmod 400 echo
    touch -d @1 small
    setfattr -n user.message -v hello small .
    ln small second-name
    mv tree moved
    ln -sfn elsewhere link
)

@test "no name, content, attribute, xattr or statfs figure follows another's changes" {
    mount_view a
    mount_view b
    echo "same bytes" >b/own
    (cd b && syscalls describe) >before
    make_trouble
    eventually is_settled a
    (cd b && syscalls describe) | diff before -
    # A new mount has nothing in the kernel's caches to answer from.
    remount_view b
    (cd b && syscalls describe) | diff before -
    carrelfs umount a
    carrelfs view rm a
    remount_view b
    (cd b && syscalls describe) | diff before -
}

@test "a view that is made later starts from the base alone" {
    mount_view a
    make_trouble
    carrelfs umount a
    mount_view b
    diff -r --no-dereference seed b
}

@test "errors, inode numbers and free space do not depend on what another did" {
    probe() (
        cd "$1" || return
        mkdir a-name-is-a-message
        (set -o noclobber && echo "same bytes" >note)
        local attempt
        for attempt in 'cat twin' 'rmdir tree' 'ls moved' 'cat second-name' 'mkdir small' \
            'getfattr -n user.message small' 'readlink -v small' 'mv tree small'; do
            # shellcheck disable=SC2086 # it is a command and its arguments
            LC_ALL=C run ! $attempt
            echo "$attempt: status $status: $output"
        done
        stat -c '%n %i %h %b' note a-name-is-a-message small
        stat -f -c '%b %f %a %c %d' .
    )
    mount_view first
    probe first >before
    grep 'twin: No such file' before
    grep 'Directory not empty' before
    mount_view a
    make_trouble
    eventually is_settled a
    mount_view later
    probe later | diff before -
}

@test "a lock on a base file holds only in its own view" {
    mount_view a
    mount_view b
    syscalls locks a/small b/small
}

@test "a view at its quota causes no error in another" {
    mount_view a --quota 1M
    mount_view b --quota 1M
    LC_ALL=C run ! dd if=/dev/urandom of=a/fill bs=64K count=32
    [[ $output == *"Disk quota exceeded"* ]]
    head -c 500K /dev/urandom >b/file
}

@test "principals that differ only in case have different views" {
    mount_view agent
    mount_view Agent
    touch agent/note
    [ ! -e Agent/note ]
}

@test "another user can reach neither the view nor the store" {
    needs_root
    mount_view a --owner 1234
    as_user 1234 cat a/small
    run ! as_user "$NOBODY" cat a/small
    run ! as_user 1234 ls "$CARRELFS_STORE"
}
