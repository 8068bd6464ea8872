#!/usr/bin/env bats
# carrelfs-runtime under real Podman, where containers.conf makes it the default runtime.
# shellcheck disable=SC2016 # the container's shell expands these
# bats file_tags=slow

load helpers
load servers
load runtime

setup_file() {
    engine_setup
    start_podman
}

teardown_file() {
    engine_teardown
}

teardown() {
    podman rm -aft 0
    soon_nothing_is_left
}

start() {
    podman run -d --name "$1" --network none --user 1000:1000 -v "$T/$1:/work" -w /work "$IMAGE" 3>&-
}

inside() {
    podman exec "$1" sh -ec "$2"
}

@test "a container installs a warmed and an unwarmed package with no network, and a second finds no trace" {
    installs_unseen start inside
}

@test "a container in a user namespace installs through its gateway" {
    new_work mapped
    chown -R 201000:201000 "$T/mapped"
    podman run --rm --network none --user 1000:1000 --uidmap 0:200000:65536 \
        -v "$T/mapped:/work" -w /work "$IMAGE" sh -ec "$INSTALL"
}

@test "a view lasts through a stop, gc and the loss of every helper, and goes with its container" {
    outlasts_a_stop podman
}

@test "podman build gets the gateway, and leaves nothing of carrelfs in the image" {
    builds_clean_image podman --squash-all --signature-policy "$T/policy.json"
}

@test "over crun, a container installs and exec gets the variables" {
    new_work crun
    local crun=(podman --runtime-flag carrelfs-oci-runtime=crun)
    "${crun[@]}" run -d --name crun --network none --user 1000:1000 -v "$T/crun:/work" -w /work "$IMAGE" 3>&-
    "${crun[@]}" exec crun sh -ec "$INSTALL"
    "${crun[@]}" rm -ft 0 crun
}

@test "set-up scripts of the long test pass" {
    for task in npm-no-variables npm-own-settings node-fetch; do
        podman run --rm --network none -e "NPM=${npm_config_registry:?}" -w /work "$IMAGE" sh -ec "$(<"$REPO/test/tasks/$task.sh")"
    done
}

@test "Podman shows why a view cannot be made" {
    run ! podman --runtime-flag carrelfs-base=0123456789abcdef run --rm --network none "$IMAGE" echo started
    [[ $output == *"cannot make the container's view"*0123456789abcdef* ]]
}

@test "without the runtime, a volume of type fuse is a view" {
    podman volume create --opt type=fuse --opt "device=$BUILD/fs/carrelfs#agent-7" \
        --opt "o=uid=1000,config=$CARRELFS_CONFIG" agent-7
    podman_with_no_flag --runtime runc run --rm --network none --user 1000 -v agent-7:/cache "$IMAGE" \
        sh -ec 'grep -rq warmed /cache; echo hello >/cache/note'
    podman volume rm agent-7
    [ "$(cd "$T/project" && carrelfs run agent-7 -- cat /cache/note)" = hello ]
    carrelfs view rm agent-7
}

@test "without the runtime, a container installs from a view that is bound in" {
    installs_from_a_bound_view podman_with_no_flag --runtime runc
}
