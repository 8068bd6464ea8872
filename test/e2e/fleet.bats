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
    mkdir certs
    cp ca.crt certs/
    skopeo --insecure-policy copy -q --src-cert-dir certs --dest-cert-dir certs \
        "docker://$REF" "docker://$HOST/other/place:v1"
    [ "$(pull "$HOST/other/place:v1")" = "$base" ]
    trust_publisher --store "$T/third"
    [ "$(pull "$HOST/other/place@$digest" --store "$T/third")" = "$base" ]
    carrelfs fsck
}

@test "a base that adds 1% moves at most 5%, each way, and an unchanged one moves no pack" {
    # Spread over folders as npm's content is, so that the addition changes most of them.
    scatter() {
        python3 - "$@" <<'EOF'
import os, sys
for _ in range(int(sys.argv[2])):
    name = os.urandom(32).hex()
    folder = f"{sys.argv[1]}/content/{name[:2]}/{name[2:4]}"
    os.makedirs(folder, exist_ok=True)
    open(f"{folder}/{name}", "wb").write(os.urandom(8192))
EOF
    }
    scatter first 2000
    scatter more 20
    publisher base import first
    whole=$(push "$REF" --json | jq .moved_bytes)
    ((whole > 2000 * 8192))
    pull "$REF"

    publisher base import more
    before=$(du -sb registry | cut -f1)
    pushed=$(push "$REF" --json | jq .moved_bytes)
    pulled=$(pull "$REF" --json | jq .moved_bytes)
    grown=$(($(du -sb registry | cut -f1) - before))
    echo "whole $whole, pushed $pushed, pulled $pulled, registry grew $grown"
    ((pushed > 20 * 8192 && pushed * 20 <= whole && pulled == pushed && grown * 20 <= whole))
    [ "$(push "$REF" --json | jq .moved_packs)" = 0 ]
    [ "$(pull "$REF" --json | jq .moved_packs)" = 0 ]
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
