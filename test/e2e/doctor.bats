#!/usr/bin/env bats
# `carrelfs doctor`.

load helpers

setup() {
    common_setup
    needs_fuse
    mkdir project
}

teardown() {
    common_teardown
}

# found NAME STATUS TEXT: the JSON in $output has such a finding.
found() {
    jq -e --arg name "$1" --arg status "$2" --arg text "$3" \
        'any(.checks[]; .name == $name and .status == $status and (.message | contains($text)))' \
        <<<"$output"
}

@test "a healthy host passes" {
    run -0 carrelfs doctor --json
    found fuse ok mount
    found bubblewrap ok sandbox
    found store ok "$CARRELFS_STORE"
    [ "$(jq .ok <<<"$output")" = true ]
}

@test "a missing bubblewrap and an open store fail, with what to do" {
    carrelfs doctor
    chmod 755 "$CARRELFS_STORE"
    run -1 env PATH="$BUILD/fs" carrelfs doctor --json
    found bubblewrap failed "install the package bubblewrap"
    found store failed "chmod 700"
    cd project
    run -1 env PATH="$BUILD/fs" carrelfs run alice -- true
    [[ $output == *"install the package bubblewrap"* ]]
}

@test "a base name that no new view could start from fails, by name" {
    mkdir seed
    echo text >seed/file
    id=$(carrelfs base import seed --base team-a)
    run -0 carrelfs doctor --json
    found bases ok "can be used"
    mv "$CARRELFS_STORE/bases/$id" manifest
    run -1 carrelfs doctor --json
    found bases failed "team-a"
    mv manifest "$CARRELFS_STORE/bases/$id"
    rm "$CARRELFS_STORE/current"
    run -1 carrelfs doctor --json
    found bases failed "current is missing"
}

@test "as root, it fails if bubblewrap works for root alone" {
    needs_root
    mkdir -m 755 bin
    printf '#!/bin/sh\n[ -O / ]\n' >bin/bwrap
    chmod 755 bin/bwrap
    cd project
    run -1 env PATH="$T/bin:$BUILD/fs" carrelfs doctor --json
    found bubblewrap failed "as user $NOBODY"
    found bubblewrap failed AppArmor
}

@test "a sandbox needs neither GNU env nor bash, and keeps nothing of its gate" {
    needs_root
    cd project
    # shellcheck disable=SC2016
    run -0 unshare --mount sh -c 'for tool in env bash; do mount --bind /bin/false "/usr/bin/$tool"; done
        exec carrelfs run alice -- ls -A /'
    [[ $output == *usr* && $output != *gate* ]]
}

@test "it warns when quotas exceed the disk" {
    echo '{"quota": "1M"}' >"$CARRELFS_CONFIG"
    mount_view small
    run -0 carrelfs doctor --json
    found quotas ok fits
    mount_view large --quota 100000T
    run -0 carrelfs doctor --json
    found quotas warning "quotas exceed the disk"
}

@test "it explains a lockfile without resolved" {
    echo '{"packages": {"": {}, "node_modules/a": {}, "node_modules/b": {"resolved": "x"}}}' \
        >project/package-lock.json
    run -0 carrelfs doctor project --json
    found npm warning '1 of 2 packages have no "resolved"'
    sed -i 's|/a": {}|/a": {"resolved": "y"}|' project/package-lock.json
    run -0 carrelfs doctor project --json
    found npm ok resolved
}

@test "it reads no file through a symlink" {
    echo s3cret >outside
    mkdir settings && echo -Dmaven.repo.local=x >settings/maven.config
    ln -s ../outside project/package-lock.json
    ln -s ../settings project/.mvn
    run -0 carrelfs doctor project --json
    found npm warning "it is a symlink"
    [[ $output != *s3cret* && $output != *maven.config* ]]
}

# bats test_tags=slow
@test "a lockfile that would take gigabytes to parse is given up on" {
    { echo '{"x": [' && yes '{},' | head -c 24M && echo '{}]}'; } >project/package-lock.json
    run -0 --separate-stderr carrelfs doctor project --json
    found npm warning "MiB of memory"
}

@test "it explains the other tools' silent misses" {
    echo '{"scripts": {"tidy": "npm cache verify"}}' >project/package.json
    echo '--index-url http://index.invalid/simple' >project/requirements.txt
    touch project/{pnpm-lock.yaml,pom.xml,uv.lock}
    mkfifo project/.npmrc
    run -0 carrelfs doctor project --json
    found npm warning "view reset"
    found pip warning "plain HTTP"
    found pip note "another user owns it"
    found pnpm note "moves its store"
    found maven note _remote.repositories
    found uv note hard-link
    echo '--trusted-host index.invalid' >>project/requirements.txt
    run -0 carrelfs doctor project --json
    run -1 found pip warning "plain HTTP"
}

@test "a project with no lockfile is warned of, and one with Bun's is not" {
    echo '{}' >project/package.json
    run -0 carrelfs doctor project --json
    found npm warning "no lockfile"
    touch project/bun.lock
    run -0 carrelfs doctor project --json
    run -1 found npm warning "no lockfile"
}

@test "a profile of the operator's own has hints too" {
    mkdir profiles
    echo '{"folder": "t", "env": {}, "hints": [{"file": "t.conf", "has": "^cache", "message": "mine"}]}' \
        >profiles/tool.json
    jq -n --arg folder "$T/profiles" '{profiles: $folder}' >"$CARRELFS_CONFIG"
    echo '# cache' >project/t.conf
    run -0 carrelfs doctor project --json
    found project ok "no known cause"
    echo 'cache = here' >project/t.conf
    run -0 carrelfs doctor project --json
    found tool note "t.conf: mine"
}

@test "a project that is not there is an error that names it" {
    run -1 carrelfs doctor missing
    [[ $output == *"missing: No such file"* ]]
}
