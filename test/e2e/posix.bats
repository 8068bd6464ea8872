#!/usr/bin/env bats
# The filesystem behaviour that package managers rely on, on a real mount.

load helpers

setup() {
    common_setup
    import_sample_base
    mount_view a
    cd a || return
}

teardown() {
    common_teardown
}

remount() {
    cd "$T" && remount_view a "$@" && cd a || return
}

# For the checks of permissions, which root would pass regardless.
become_unprivileged() {
    as=()
    [ "$(id -u)" = 0 ] || return 0
    remount --owner "$NOBODY"
    as=(as_user "$NOBODY")
    export AS_USER=$NOBODY
}

@test "a view starts as its base, in a root of mode 0700" {
    diff -r --no-dereference "$T/seed" .
    [ "$(stat -c %a .)" = 700 ]
}

@test "a non-empty directory from the base is renamed, with no EXDEV" {
    syscalls rename_directory tree moved
    remount
    [ ! -e tree ]
    diff -r "$T/seed/tree" moved
}

@test "a base directory that is removed and made again is empty" {
    run ! rmdir tree
    rm -r tree
    mkdir tree
    remount
    [ -z "$(ls -A tree)" ]
}

@test "RENAME_NOREPLACE and RENAME_EXCHANGE" {
    syscalls rename_flags small tree
    remount
    [ "$(cat small tree free/deep/leaf)" = $'newfrom the base\nleaf' ]
}

@test "a file that is renamed over stays readable where it is open" {
    syscalls rename_over_open large
    echo own >own
    syscalls rename_over_open own
}

@test "hard links are one inode, and a change shows through every name" {
    ln small tree/second
    [ "$(stat -c '%i 2' small)" = "$(stat -c '%i %h' tree/second)" ]
    echo more >>tree/second
    remount
    [ "$(cat small)" = $'from the base\nmore' ]
    [ "$(stat -c '%i 2' small)" = "$(stat -c '%i %h' tree/second)" ]
    rm small
    [ "$(stat -c %h tree/second)" = 1 ]
}

@test "a shared mapping is written after close" {
    syscalls mapped_writes large
    remount
    [ "$(head -c 11 large)" = "after close" ]
}

@test "SQLite works in WAL mode from several processes" {
    sqlite3 db 'PRAGMA journal_mode = WAL; CREATE TABLE t (n)'
    seq 40 | xargs -P 4 -I @ sqlite3 -cmd '.timeout 60000' db 'INSERT INTO t VALUES (@)'
    remount
    [ "$(sqlite3 db 'PRAGMA integrity_check; SELECT sum(n) FROM t')" = $'ok\n820' ]
}

@test "flock and fcntl locks hold, on read-only descriptors too" {
    syscalls locks small
}

@test "an unlinked open file takes fstat, read and write" {
    syscalls unlinked_open large
    echo own >own
    syscalls unlinked_open own
}

@test "the descriptor that made a file of mode 0444 stays writable" {
    become_unprivileged
    syscalls created_read_only
}

@test "O_EXCL has one winner" {
    syscalls exclusive_create
}

@test "O_APPEND from many processes loses no line" {
    syscalls append_from_many
}

@test "O_TRUNC empties a base file and an own file" {
    echo "a long first version" >own
    echo short | tee large >own
    remount
    [ "$(cat large own)" = $'short\nshort' ]
}

@test "a new file is found at once by another process" {
    syscalls found_at_once
}

@test "a dangling symlink works as a lock" {
    ln -s host:123:456 lock
    run ! ln -s host:789:0 lock
    [ "$(readlink lock)" = host:123:456 ]
    [ ! -e lock ]
    rm lock
    ln -s host:789:0 lock
}

@test "a directory of mode 0555 is read-only until its mode is changed" {
    become_unprivileged
    "${as[@]}" chmod 555 tree/deep
    run ! "${as[@]}" touch tree/deep/new
    run ! "${as[@]}" rm -f tree/deep/leaf
    [ "$("${as[@]}" cat tree/deep/leaf)" = leaf ]
    "${as[@]}" chmod 755 tree/deep
    "${as[@]}" rm -r tree
}

@test "utimens, chmod and chown of a base file copy no data" {
    touch -d @1234567890.123456789 large
    chmod 600 large
    chown "$(id -u):$(id -g)" large
    remount
    [ "$(stat -c '%a %.9Y' large)" = "600 1234567890.123456789" ]
    [ "$(provenance origin large)" = base ]
    [ "$(view_field a written_bytes)" = 0 ]
    [ "$(view_field a logical_bytes)" = 0 ]
}

@test "mtime moves on every write, to the nanosecond" {
    syscalls mtime_moves
}

@test "programs run from the base and from the view" {
    [ "$(./echo base)" = base ]
    cp /bin/echo own
    [ "$(./own own)" = own ]
}

@test "root gives a directory to another user, who can then write there" {
    needs_root
    chmod 755 .
    run ! as_user 100 touch tree/partial
    chown 100:100 tree
    as_user 100 touch tree/partial
    remount
    [ "$(stat -c %u:%g tree tree/partial small)" = $'100:100\n100:100\n0:0' ]
}

@test "a write by another user drops the set-user-id bit" {
    needs_root
    chmod 755 .
    chmod 4777 small
    as_user "$NOBODY" sh -c 'echo more >>small'
    [ "$(stat -c %a small)" = 777 ]
}

@test "holes read as zeros and take no disk" {
    syscalls sparse
    remount
    (($(store_kib) < 10240))
    [ "$(tr -d '\0' <sparse)" = middle ]
}

@test "fallocate grows, punches and zeroes" {
    syscalls fallocate large
}

@test "fsync works on files and directories, the base's too" {
    echo own >tree/own
    sync tree/own tree . small
    sync --data tree/own
    [ "$(cat tree/own)" = own ]
}

@test "a name is any 255 bytes" {
    syscalls odd_names
    syscalls describe >"$T/before"
    remount
    syscalls describe | diff "$T/before" -
}

@test "FIFOs and sockets can be made, and device nodes get EPERM" {
    syscalls special_files
    for type in b c; do
        LC_ALL=C run ! mknod device "$type" 1 3
        [[ $output == *"Operation not permitted"* ]]
    done
    [ ! -e device ]
}

@test "a view is unchanged after a remount" {
    mkdir -m 2750 own
    cp -r "$REPO/include" own/
    mv tree own/tree
    ln own/tree/deep/leaf hard
    rm link
    ln -s nowhere link
    mkfifo fifo
    printf changed | dd of=large bs=1 seek=200000 conv=notrunc status=none
    truncate -s 5 small
    setfattr -n user.note -v private own small
    touch -h -d @1000000000.5 link own
    syscalls describe >"$T/before"
    remount
    syscalls describe | diff "$T/before" -
}

@test "chown, and another user's truncate or fallocate, drop the set-id bits too" {
    needs_root
    chmod 755 .
    touch owned cut grown kept
    chmod 6777 owned cut grown kept
    chown 1 owned
    as_user "$NOBODY" truncate -s 1 cut
    as_user "$NOBODY" fallocate -l 1 grown
    echo root >>kept
    [ "$(stat -c %a owned cut grown kept | xargs)" = "777 777 777 6777" ]
}
