# What the end-to-end tests share. A test file calls common_setup and common_teardown.
# shellcheck shell=bash

bats_require_minimum_version 1.5.0

REPO=$(cd "$(dirname "${BASH_SOURCE[0]}")/../.." && pwd)
BUILD=${CARRELFS_BUILD:-$REPO/build}
PATH=$BUILD/fs:$PATH
# A user that every Debian has, for the tests that must not run as root.
export NOBODY=65534

# Makes the test's folder $T, goes there, and points carrelfs at a new store inside it.
common_setup() {
    # Not /tmp, which is often a tmpfs: a store needs direct reads.
    T=$(mktemp -d "${CARRELFS_TEST_TMP:-/var/tmp}/carrelfs-test.XXXXXX")
    chmod 755 "$T"
    cd "$T" || return
    echo '{}' >"$T/config.json"
    export CARRELFS_STORE=$T/store CARRELFS_CONFIG=$T/config.json
}

# Unmounts all that is mounted under $T, newest first, and removes it.
common_teardown() {
    [ -n "${T:-}" ] || return 0
    cd /
    local dir type
    while read -r dir type; do
        dir=$(printf '%b' "$dir")
        if [ "$type" = fuse.carrelfs ]; then
            carrelfs umount "$dir" || umount -l "$dir" || true
        else
            umount "$dir" || umount -l "$dir" || true
        fi
    done < <(findmnt -rn -o TARGET,FSTYPE | grep "^$T/" | tac)
    local status=0
    no_sanitizer_report || status=1
    chmod -R u+rwX "$T" 2>/dev/null || true
    rm -rf --one-file-system "$T" && return "$status"
}

# A confined server cannot open a report file, and its keeper would start it again unnoticed, so its
# findings are looked for in the views' logs.
no_sanitizer_report() {
    [ -n "${CARRELFS_SANITIZED:-}" ] || return 0
    local log status=0
    for log in "$T"/*/views/*/log; do
        if grep -qsE "ERROR: ([A-Za-z]*Sanitizer|Can't open file)|WARNING: ThreadSanitizer|runtime error:" "$log"; then
            cat "$log" >&2
            status=1
        fi
    done
    return "$status"
}

# Skips the test for the reason given; in CI, fails it.
cannot() {
    if [ -n "${CI:-}" ]; then
        echo "cannot run in CI: $*" >&2
        return 1
    fi
    skip "$*"
}

needs_fuse() {
    [[ -r /dev/fuse && -w /dev/fuse ]] || cannot "/dev/fuse is not usable"
}

needs_root() {
    [ "$(id -u)" = 0 ] || cannot "needs root"
}

# mount_view PRINCIPAL [OPTION]...: mounts the view at $T/PRINCIPAL.
mount_view() {
    needs_fuse
    mkdir -p "$T/$1"
    carrelfs mount "$1" "$T/$1" "${@:2}"
}

remount_view() {
    carrelfs umount "$T/$1"
    mount_view "$@"
}

# as_user UID COMMAND...
as_user() {
    setpriv --reuid "$1" --regid "$1" --clear-groups "${@:2}"
}

# The words to put before a background job, which a shell starts with SIGINT and SIGQUIT ignored.
# shellcheck disable=SC2016,SC2034
INTERRUPTIBLE=(perl -e '$SIG{INT} = $SIG{QUIT} = "DEFAULT"; exec @ARGV')

# eventually COMMAND...: tries for a minute until the command succeeds.
eventually() {
    local deadline=$((SECONDS + 60))
    until "$@"; do
        if ((SECONDS > deadline)); then
            echo "never became true: $*" >&2
            return 1
        fi
        sleep 0.1
    done
}

# provenance NAME PATH: the value of user.carrelfs.NAME.
provenance() {
    getfattr --absolute-names --only-values -n "user.carrelfs.$1" "$2"
}

# view_field PRINCIPAL FIELD: one field of `view show`. Tests poll it, and jq is slow to start.
view_field() {
    local pattern="\"$2\": \"?([^\",[:cntrl:]]*)"
    [[ $(carrelfs view show "$1" --json) =~ $pattern ]] && echo "${BASH_REMATCH[1]}"
}

# Succeeds once a mounted view has nothing left to seal and deduplicate.
is_settled() {
    [ "$(view_field "$1" backlog_files)" = 0 ]
}

# syscalls CHECK [ARGUMENT]...: one check of fixtures/syscalls.py, in the present directory.
# The script goes in on standard input, since another user may not be able to reach the checkout.
syscalls() {
    local as=()
    [ -z "${AS_USER:-}" ] || as=(as_user "$AS_USER")
    "${as[@]}" /usr/bin/python3 - "$@" <"$REPO/test/e2e/fixtures/syscalls.py"
}

# Imports a small base: a large and a small file, a program, a tree and a symlink.
import_sample_base() {
    mkdir -p "$T/seed/tree/deep"
    head -c 300000 /dev/urandom >"$T/seed/large"
    echo "from the base" >"$T/seed/small"
    echo leaf >"$T/seed/tree/deep/leaf"
    cp /bin/echo "$T/seed/echo"
    ln -s small "$T/seed/link"
    carrelfs base import "$T/seed" >/dev/null
}

# The disk that the store takes, in KiB.
# Less the room that a store on xfs keeps for a full disk.
store_kib() {
    { du -sk --exclude "$CARRELFS_STORE/reserve" "$CARRELFS_STORE" 2>/dev/null || true; } | cut -f1
}

# refused STATUS TEXT COMMAND...: the command exits with STATUS, and says one line that holds TEXT.
refused() {
    local said status=0
    said=$("${@:3}" 2>&1 >/dev/null) || status=$?
    if [[ $status != "$1" || $said != "carrelfs: "* || $said != *"$2"* || $said == *$'\n'* ]]; then
        printf 'wanted status %s and one line with "%s", got status %s and:\n%s\n' \
            "$1" "$2" "$status" "$said" >&2
        return 1
    fi
}
