#!/usr/bin/env bats
# `carrelfs run`: what keeps two principals, and the operator's logins, apart.
# shellcheck disable=SC2016 # the sandbox's shell expands these

load helpers

setup() {
    common_setup
    needs_fuse
    needs_root
    install -d -o "$NOBODY" -g "$NOBODY" "$T"/{one,one/inner,two,home}
    export HOME=$T/home
    cd "$T/one" || return
}

teardown() {
    touch "$T/one/go"
    wait
    common_teardown
}

# hold SCRIPT [OPTION]...: alice runs it, and stays until the test ends.
hold() {
    carrelfs run alice "${@:2}" -- bash -ec "$1"'; touch ready; until [ -e go ]; do sleep 0.05; done' \
        </dev/null 3>&- &
    eventually test -e ready
}

@test "a lock on what both are shown is seen only in the sandbox that took it" {
    mkdir -p "$T/tools/mounted"
    mount -t tmpfs -o mode=755 tmpfs "$T/tools/mounted"
    touch "$T"/{single,tools/file,tools/mounted/file}
    local paths="$T/single $T/tools $T/tools/file $T/tools/mounted/file"
    local shown=(--ro "$T/single" --ro "$T/tools")
    hold "for path in $paths"'; do exec {fd}<$path; flock $fd; if flock -n $path true; then exit 1; fi; done
        stat -Lc %d /usr /etc/nsswitch.conf /dev/null /dev/stdin >devices' "${shown[@]}"
    cd "$T/two"
    carrelfs run bob "${shown[@]}" -- bash -ec "for path in $paths"'; do flock -n $path true; done
        stat -Lc %d /usr /etc/nsswitch.conf /dev/null /dev/stdin >devices' </dev/null
    run -1 grep -xFf devices "$T/one/devices"
}

@test "the /dev/null that a harness gives to every task keeps no time that one of them sets" {
    mkdir "$T/dev"
    mount -t tmpfs tmpfs "$T/dev"
    mknod -m 666 "$T/dev/null" c 1 3
    touch -d @1000 "$T/dev/null"
    carrelfs run alice -- sh -ec 'touch /proc/1/fd/[012]; test -c /dev/stdin -a -c /dev/stdout' <>"$T/dev/null" >&0 2>&0
    [ "$(stat -c %Y "$T/dev/null")" = 1000 ]
}

@test "a second principal is refused a folder that a running one can write, unless --rw names it" {
    ln -s one "$T/alias"
    mkdir -p "$T/outer/git"
    hold true --rw "$T/outer/git"
    refused 1 "alice is running and can write to $T/one," env -C "$T/alias" carrelfs run bob -- true
    refused 1 "share it with --rw $T/one/inner" env -C inner carrelfs run bob -- true
    refused 1 "share it with --rw $T/outer/git" env -C "$T/outer" carrelfs run bob -- true
    run -1 carrelfs view show bob
    carrelfs run bob --rw . -- test -e ready
    env -C "$T/two" carrelfs run bob --rw "$T/outer/git" -- true
    touch go
    wait
    carrelfs run bob -- true
}

@test "before its command starts, a launch looks at nothing of the runs in other folders" {
    hold true
    cd "$T/two"
    # The leak check cannot run under a tracer.
    ASAN_OPTIONS="${ASAN_OPTIONS:+$ASAN_OPTIONS:}detect_leaks=0" \
        strace -y -o "$T/calls" -e trace=getdents64,openat,sendto carrelfs run bob -- true
    # That byte lets the command start.
    sed '/^sendto(.*"\\n", 1,/q' "$T/calls" >"$T/before"
    [[ $(tail -n 1 "$T/before") == sendto* ]]
    run ! grep -e "^getdents64(.*<\($CARRELFS_STORE/tmp\|/run/carrelfs\)>" -e run.json "$T/before"
}

@test "behind a gateway, a folder that holds the operator's login is refused" {
    unset "${!npm_config_@}" "${!NPM_CONFIG_@}"
    printf '%s\n' registry=http://npm.invalid/ //npm.invalid/:_authToken=made-up-token >~/.npmrc
    refused 1 "$HOME/.npmrc holds your login" env -C ~ carrelfs run alice -- true
    refused 1 "$HOME/.npmrc holds your login" carrelfs run alice --ro ~ -- true
    echo '//npm.invalid/:_authToken=${NPM_TOKEN}' >.npmrc
    carrelfs run alice -- true
    cp ~/.npmrc .npmrc
    refused 1 "$PWD/.npmrc holds your login" carrelfs run alice -- true
    carrelfs run alice --ro .npmrc -- grep -q made-up-token .npmrc
}

@test "a launch that cannot be set up leaves no view, and takes none" {
    refused 1 "HOST or HOST:PORT" carrelfs run alice --allow-host https://api.invalid -- true
    [ -z "$(find "$CARRELFS_STORE"/{views,tmp} -mindepth 1)" ]
    carrelfs run alice -- touch /cache/file
    refused 1 "HOST or HOST:PORT" carrelfs run alice --rm --allow-host https://api.invalid -- true
    carrelfs run alice -- test -e /cache/file
}
