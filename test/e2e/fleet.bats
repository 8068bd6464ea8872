#!/usr/bin/env bats
# Push and pull against Debian's docker-registry, with TLS and a password.

load helpers
load npm
load servers

setup() {
    common_setup
    servers_setup
    make_certificate
    htpasswd -Bbn -C 4 ann secret >passwords
    cat >registry.yml <<EOF
version: 0.1
storage: {filesystem: {rootdirectory: $T/registry}}
http: {addr: "127.0.0.1:0", tls: {certificate: $T/tls.crt, key: $T/tls.key}}
auth: {htpasswd: {realm: test, path: $T/passwords}}
EOF
    cp tls.crt ca.crt
    env -u REGISTRY_AUTH_FILE docker-registry serve registry.yml >registry.log 2>&1 3>&- &
    SERVERS+=($!)
    eventually grep -q 'listening on' registry.log
    HOST=$(sed -n 's/.*listening on \([0-9.:]*\).*/\1/p' registry.log)
    REF=$HOST/team/cache:main
    log_in "$HOST" ann:secret
    trust_publisher
}

teardown() {
    servers_teardown
    common_teardown
}

push() {
    publisher base push --ca-file "$T/ca.crt" "$@"
}

pull() {
    carrelfs base pull --ca-file "$T/ca.crt" "$@"
}

copy_with_skopeo() {
    mkdir certs
    cp ca.crt certs/
    skopeo --insecure-policy copy -q --src-cert-dir certs --dest-cert-dir certs "${@:2}" \
        "docker://$REF" "docker://$HOST/$1"
}

@test "one store warms and pushes, another pulls, and a fresh agent there downloads nothing" {
    start_made_up_npm
    made_up_project project big-one@1.0.0 @scope/two@2.0.0
    publisher warm project/package-lock.json
    base=$(push "$REF")

    [ "$(pull "$REF")" = "$base" ]
    [ "$(current_base)" = "$base" ]
    mount_view fresh
    carrelfs verify fresh/npm
    file=$(find fresh/npm/_cacache/content-v2 -type f | head -1)
    [ "$(provenance origin "$file")" = base ]
    carrelfs verify --store "$T/stranger" --key publisher.pem "$file"
    run ! carrelfs verify --store "$T/stranger" "$file"

    : >npm-registry/log
    agent_installs fresh project
    [ -f project-of-fresh/node_modules/big-one/data ]
    [ ! -s npm-registry/log ]
}

@test "a base that skopeo copied to another repository pulls, by tag and by digest" {
    base=$(publish_file a/file 300000)
    digest=$(push "$REF" --json | jq -r .digest)
    copy_with_skopeo other/place:v1
    [ "$(pull "$HOST/other/place:v1")" = "$base" ]
    trust_publisher --store "$T/third"
    [ "$(pull "$HOST/other/place@$digest" --store "$T/third")" = "$base" ]
    carrelfs fsck
}

@test "a base that was pushed as an image pulls, also from skopeo's copy" {
    base=$(publish_file a/file 300000)
    push "$REF" --as-image
    [ "$(pull "$REF")" = "$base" ]
    copy_with_skopeo other/place:v1 --preserve-digests
    trust_publisher --store "$T/third"
    [ "$(pull "$HOST/other/place:v1" --store "$T/third")" = "$base" ]
}

# scatter DIR COUNT SIZE LAYOUT: files of random bytes, spread over the layout's folders.
scatter() {
    python3 - "$@" <<'EOF'
import os, sys
top, count, size, layout = sys.argv[1:]
for i in range(int(count)):
    name = os.urandom(64).hex()
    folder = {"npm": f"{name[:2]}/{name[2:4]}", "pnpm": f"{i % 256:02x}", "even": i % 50}[layout]
    os.makedirs(f"{top}/content/{folder}", exist_ok=True)
    open(f"{top}/content/{folder}/{name}", "wb").write(os.urandom(int(size)))
EOF
}

# The bytes that the registry keeps, and those that its log says it has sent.
kept() {
    find registry -name data -printf '%s\n' | jq -s 'add // 0'
}
sent() {
    sed -n 's/.*"GET [^"]*" 200 \([0-9]*\) .*/\1/p' registry.log | jq -s 'add // 0'
}
has_sent() {
    (($(sent) >= $1))
}

# Pulls, and prints the bytes that the registry sent. It logs a request after it has answered.
counted_pull() {
    local before claimed
    before=$(sent)
    claimed=$(pull "$REF" --json | jq -e .moved_bytes) &&
        eventually has_sent $((before + claimed)) && echo $(($(sent) - before))
}

# adding_one_percent COUNT SIZE LAYOUT: twice over, it moves at most 5% of a full transfer each way.
adding_one_percent() {
    local whole round before pushed pulled
    scatter first "$@"
    publisher base import first
    push "$REF"
    whole=$(counted_pull)
    ((whole > $1 * $2 && whole == $(kept)))
    for round in second third; do
        scatter "$round" $(($1 / 100)) "${@:2}"
        publisher base import "$round"
        publisher gc --expire-bases 0s
        before=$(kept)
        push "$REF"
        pushed=$(($(kept) - before))
        pulled=$(counted_pull)
        echo "whole $whole, pushed $pushed, pulled $pulled"
        ((pushed > $1 * $2 / 100 && pushed * 20 <= whole && pulled * 20 <= whole))
    done
}

@test "a base that adds 1% moves at most 5%, each way, and an unchanged one moves no pack" {
    adding_one_percent 2000 8192 npm
    [ "$(push "$REF" --json | jq .moved_packs)" = 0 ]
    [ "$(pull "$REF" --json | jq .moved_packs)" = 0 ]
}

@test "so does 1% more in each of the 256 folders of a pnpm store" {
    adding_one_percent 25600 1024 pnpm
}

@test "so does 1% more in every folder of 2 KiB files, and a new host pulls skopeo's copy of that" {
    adding_one_percent 5000 2048 even
    copy_with_skopeo other/place:v1
    trust_publisher --store "$T/new-host"
    [ "$(pull "$HOST/other/place:v1" --store "$T/new-host")" = "$(current_base)" ]
    diff -r store/packs new-host/packs
}

@test "a wrong password, no login, an unknown CA and a missing tag each say so and change nothing" {
    publish_file one 100
    push "$REF"
    before=$(pull "$REF")
    publish_file two 100
    push "$REF"

    run -1 carrelfs base pull "$REF"
    [[ $output == *certificate*--ca-file* ]]
    run -1 pull "$HOST/team/cache:other"
    [[ $output == *"cache:other: not found"* ]]
    log_in "$HOST" ann:hunter2
    run -1 pull "$REF"
    [[ $output == *"refused the login in $T/auth.json"* && $output != *hunter2* ]]
    run -1 push "$REF"
    [[ $output == *"refused the login"* ]]
    log_in elsewhere.invalid ann:secret
    run -1 pull "$REF"
    [[ $output == *"wants a login"* ]]
    [ "$(current_base)" = "$before" ]
}

@test "logins come from Docker's file, Podman's file or a credential helper" {
    publish_file one 100
    push "$REF"
    unset REGISTRY_AUTH_FILE
    export HOME=$T/home XDG_RUNTIME_DIR=$T/run XDG_CONFIG_HOME='' DOCKER_CONFIG=''
    mkdir -p home/.docker run/containers bin
    run -1 pull "$REF"
    pull "$REF" --auth-file auth.json
    cp auth.json home/.docker/config.json
    pull "$REF"
    mv home/.docker/config.json run/containers/auth.json
    pull "$REF"

    rm run/containers/auth.json
    echo "{\"credHelpers\": {\"$HOST\": \"test\"}}" >home/.docker/config.json
    run -1 pull "$REF"
    [[ $output == *"cannot run docker-credential-test"* ]]
    cat >bin/docker-credential-test <<EOF
#!/bin/sh
[ "\$1 \$(cat)" = "get $HOST" ] && echo '{"Username": "ann", "Secret": "secret"}'
EOF
    chmod +x bin/docker-credential-test
    PATH=$T/bin:$PATH pull "$REF"
}
