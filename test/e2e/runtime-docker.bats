#!/usr/bin/env bats
# carrelfs-runtime under a real Docker engine.
# shellcheck disable=SC2016 # the container's shell expands these
# bats file_tags=slow

load helpers
load servers
load runtime

setup_file() {
    engine_setup
    start_docker
}

teardown_file() {
    engine_teardown
}

teardown() {
    docker ps -aq | while read -r id; do docker rm -f "$id"; done
    soon_nothing_is_left
}

start() {
    docker run -d --name "$1" --runtime carrelfs --network none --user 1000:1000 \
        -v "$T/$1:/work" -w /work "${@:2}" "$IMAGE"
}

inside() {
    docker exec "$1" sh -ec "$2"
}

@test "docker exec installs a warmed and an unwarmed package with no network, and a second container finds no trace" {
    installs_unseen start inside
}

@test "docker run installs with one flag, the view goes with the container, and the package log stays" {
    new_work once
    docker run --rm --cidfile "$T/id" --hostname task-7 --name seventh --runtime carrelfs --network none --user 1000 \
        --ulimit fsize=-1 -v "$T/once:/work" -w /work "$IMAGE" sh -ec "$INSTALL"
    soon_nothing_is_left
    carrelfs log --principal "container-$(<"$T/id")" --json | tee /dev/stderr | jq -e --arg id "$(<"$T/id")" '
        ([.packages[] | "\(.purl) \(.from)"] | unique) == ["pkg:npm/unwarmed@1.0.0 upstream", "pkg:npm/warmed@1.0.0 base"]
        and (.labels | from_entries) == {container: $id, hostname: "task-7", name: "seventh"}'
}

@test "a runtime's argument sets the network policy" {
    new_work offline
    : >"$T/npm-registry/log"
    run ! docker run --rm --runtime carrelfs-offline --network none --user 1000 \
        -v "$T/offline:/work" -w /work "$IMAGE" npm ci --no-audit --fetch-retries=0
    [[ $output == *unwarmed* ]]
    [ ! -s "$T/npm-registry/log" ]
}

@test "docker exec gets the variables, and keeps those that the user set" {
    start kept -e PIP_CACHE_DIR=/mine
    [ "$(docker exec -e GOMODCACHE=/also kept sh -c 'echo $PIP_CACHE_DIR $GOMODCACHE $npm_config_cache')" = "/mine /also /cache/npm" ]
}

@test "a container on the host's network is refused" {
    run ! docker run --rm --runtime carrelfs --network host "$IMAGE" echo started
    [[ $output == *"is on the host's network"* && $output != *started* ]]
}

@test "the engine shows why a view cannot be made, and the container does not start" {
    configure '{runtime: {base: "0123456789abcdef"}}'
    run ! docker run --rm --runtime carrelfs --network none "$IMAGE" echo started
    configure '{}'
    [[ $output == *"cannot make the container's view"*0123456789abcdef* && $output != *started* ]]
}

@test "a view lasts through a stop, gc and the loss of every helper, and goes with its container" {
    outlasts_a_stop docker
}

@test "a view whose container was removed long after its stop goes when the next container ends" {
    start old
    docker stop -t 0 old
    kill_helpers
    docker rm old
    [ "$(carrelfs view list --json | jq length)" = 1 ]
    docker run --rm --runtime carrelfs "$IMAGE" true
    soon_nothing_is_left
}

@test "a cache that the image has stays in use, and a committed image keeps what was installed" {
    new_work baked
    docker run --name builder --runtime carrelfs --network none -e HOME=/root -v "$T/baked:/work" -w /work "$IMAGE" \
        sh -ec 'test -z "$CARGO_HOME$GOMODCACHE$YARN_GLOBAL_FOLDER$POETRY_CACHE_DIR"; npm ci --no-audit --cache /root/.npm'
    docker commit builder baked
    docker run --rm --runtime carrelfs --network none -v "$T/baked:/work" -w /work baked \
        sh -ec 'npm ci --offline; test -s node_modules/unwarmed/data; test "$PIP_CACHE_DIR" = /cache/pip'
}

@test "each user installs with a cache of their own, which root does not share" {
    new_work users
    start users
    : >"$T/npm-registry/log"
    inside users "$INSTALL"
    docker exec --user 0 -e HOME=/root users sh -ec 'npm ci --no-audit; test -d /root/.npm/_cacache; test "$(env | grep =/cache)" = CARRELFS_CACHE=/cache'
    docker exec --user 2000 -e HOME=/tmp/other -w /tmp users sh -ec 'mkdir other; cp /work/package* other; cd other; npm ci --no-audit'
    [ "$(downloads_of warmed)" = 0 ]
}

@test "in a container that starts as root, a user installs after a plain su" {
    new_work dropped
    docker run --rm --runtime carrelfs --network none -v "$T/dropped:/work" -w /work "$IMAGE" \
        sh -ec 'test "$npm_config_cache" = /cache/npm; $(which su) agent -c "npm ci --no-audit --fetch-retries=0"'
    test -s "$T/dropped/node_modules/unwarmed/data"
}

@test "a container's cache and gateway outlive a restart of the engine, which as the default runtime needs no flag" {
    new_work lasting
    start lasting
    inside lasting 'echo hello >/cache/before'
    stop_daemon dockerd
    stop_daemon containerd
    start_containerd
    start_dockerd '{"default-runtime": "carrelfs"}'
    [ "$(inside lasting 'cat /cache/before')" = hello ]
    inside lasting "$INSTALL"
    docker run --rm --network none "$IMAGE" sh -c 'touch "$CARRELFS_CACHE/note" && grep -q "/cache fuse.carrelfs" /proc/mounts'
}

@test "docker build gets the gateway from the default runtime, and leaves nothing of carrelfs in the image" {
    stop_daemon dockerd
    start_dockerd '{"default-runtime": "carrelfs"}'
    builds_clean_image docker
}

@test "20 containers, 5 at a time and some of them killed, leave nothing" {
    churn 20 5
    soon_nothing_is_left
}

@test "containers that share a network each have their own view and gateway" {
    new_work guest
    configure '{runtime: {keep_engine_network: true}}'
    start owner
    run -0 docker run --rm --runtime carrelfs --network container:owner --user 1000 \
        -v "$T/guest:/work" -w /work "$IMAGE" sh -ec 'touch /cache/note; ls /sys/class/net; cat /etc/resolv.conf'
    configure '{}'
    [[ ${lines[*]} == *"carrelfs0 carrelfs1 lo nameserver 198.18.1.1"* ]]
    inside owner 'test ! -e /cache/note; grep -x "nameserver 198.18.0.1" /etc/resolv.conf'
}
