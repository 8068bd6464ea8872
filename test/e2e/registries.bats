#!/usr/bin/env bats
# What hosted registries ask of a push and a pull, played on loopback by fixtures/oci_registry.py.

load helpers
load servers

setup() {
    common_setup
    servers_setup
    start_fixture oci_registry "$T/registry"
    REF=$ADDRESS/cache:main
    trust_publisher
}

teardown() {
    servers_teardown
    common_teardown
}

push() {
    publisher base push --plain-http "$REF" "$@"
}

pull() {
    carrelfs base pull --plain-http "$REF" "$@"
}

# credential_store SCRIPT: Docker's config names a store, and has no entry under "auths".
credential_store() {
    mkdir -p bin
    printf '#!/bin/sh\n%s\n' "$1" >bin/docker-credential-test
    chmod +x bin/docker-credential-test
    PATH=$T/bin:$PATH
    echo '{"credsStore": "test"}' >"$REGISTRY_AUTH_FILE"
}

@test "a credential store is asked even if auths has no entry" {
    echo 100 >registry/do/bearer
    credential_store "[ \$(cat) = $ADDRESS ] && echo '{\"Username\": \"ann\", \"Secret\": \"secret\"}'"
    base=$(publish_file file 100)
    push
    [ "$(pull)" = "$base" ]
}

@test "a helper that has no login, or that fails, stops only a pull that needs a login" {
    base=$(publish_file file 100)
    push
    echo 100 >registry/do/bearer
    credential_store 'echo credentials not found in native keychain; exit 1'
    refused 1 "wants a login" pull
    touch registry/do/public
    [ "$(pull)" = "$base" ]
    rm bin/docker-credential-test
    [ "$(pull)" = "$base" ]
    rm registry/do/public
    refused 1 "cannot run docker-credential-test" pull
}

@test "a registry that refuses unknown media types is quoted, and takes the base as an image" {
    touch registry/do/strict
    base=$(publish_file file 100)
    refused 1 "manifest invalid: unknown media type: application/vnd.carrelfs.base.v1" push
    refused 1 "--as-image" push
    [ "$(push --as-image --json | jq .moved_packs)" = 0 ]
    [ "$(pull)" = "$base" ]
    carrelfs fsck
}

@test "a base that version 0.1.0 pushed still pulls" {
    tar -xzf "$REPO/test/formats/pushed/0.1.0.tar.gz"
    grep -q patch.v1 registry/manifests/main
    carrelfs key trust their-key.pem
    pull
    mount_view agent
    [ "$(cat agent/folder/file-* | sort -n)" = "$(seq 51)" ]
    carrelfs verify agent
}

layers() {
    jq '.layers | length' registry/manifests/main
}

# grow FIRST LAST: a new base for each number, with one more file and so one more pack.
grow() {
    local i
    mkdir -p one
    for i in $(seq "$1" "$2"); do
        echo "$i" >one/file
        publisher base import one --at "$((i % 8))/$i" >/dev/null
    done
}

# bats test_tags=slow
@test "a base with more packs than a registry takes layers is bundled, and only new packs move" {
    grow 1 150
    push
    pull
    grow 151 215
    [ "$(push --json | jq .packs)" = 215 ]
    (($(layers) <= 200))
    [ "$(pull --json | jq .moved_packs)" = 65 ]

    digest=$(push --json | jq -r .digest)
    [ "$(push --json | jq -c '[.moved_packs, .digest]')" = "[0,\"$digest\"]" ]
    grow 216 216
    [ "$(push --json | jq .moved_packs)" = 1 ]
    [ "$(pull --json | jq .moved_packs)" = 1 ]

    # A registry that has lost the bundles and ignores ranges, and the other form of manifest.
    rm registry/blobs/*
    touch registry/do/whole registry/do/strict
    [ "$(push --as-image --json | jq .moved_packs)" = 216 ]
    (($(layers) <= 200))
    trust_publisher --store "$T/new-host"
    pull --store "$T/new-host"
    diff -r new-host/packs publisher/packs

    bundle=$(jq -r 'first(.layers[] | select(.annotations[] | test("bundle"))).digest[7:]' registry/manifests/main)
    printf 'changed!' | dd of="registry/blobs/$bundle" bs=1 seek=200 conv=notrunc status=none
    trust_publisher --store "$T/third"
    refused 1 "it was changed" pull --store "$T/third"
}
