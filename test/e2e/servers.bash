# Loopback registries for the tests of push, pull and suggest. `load servers` after `load helpers`.
# shellcheck shell=bash

SERVERS=()

# Keeps the machine's own logins and proxies out of a test.
servers_setup() {
    export no_proxy='*' NO_PROXY='*' REGISTRY_AUTH_FILE=$T/auth.json
    echo '{}' >"$REGISTRY_AUTH_FILE"
}

servers_teardown() {
    local pid
    for pid in "${SERVERS[@]}"; do
        kill "$pid" 2>/dev/null || true
        wait "$pid" 2>/dev/null || true
    done
}

# Debian's own, since a version manager's python3 takes a tenth of a second to find one.
exec_fixture() {
    exec /usr/bin/python3 "$@"
}

# start_fixture NAME DIR: runs fixtures/NAME.py, and sets ADDRESS to its host and port.
start_fixture() {
    mkdir -p "$2"
    rm -f "$2/port"
    : >"$2/log"
    exec_fixture "$REPO/test/e2e/fixtures/$1.py" "$2" >"$2/output" 2>&1 3>&- &
    SERVERS+=($!)
    eventually test -s "$2/port"
    ADDRESS=127.0.0.1:$(cat "$2/port")
}

# Points npm at a registry of made-up packages, which logs to $T/npm-registry/log.
start_made_up_npm() {
    start_fixture made_up_npm "$T/npm-registry"
    export npm_config_registry=http://$ADDRESS/ npm_config_noproxy=127.0.0.1
}

# made_up_project DIR NAME@VERSION...: a project with a lockfile, for `npm ci`.
made_up_project() (
    mkdir -p "$1"
    cd "$1" || return
    echo '{"name": "project", "version": "1.0.0"}' >package.json
    npm install --package-lock-only --save-exact --omit-lockfile-registry-resolved=false \
        --cache "$T/resolving" "${@:2}" >/dev/null
)

# agent_installs PRINCIPAL PROJECT: `npm ci` in a copy of the project, with the mounted view's cache.
agent_installs() (
    cp -r "$2" "$T/project-of-$1"
    cd "$T/project-of-$1" || return
    npm ci --cache "$T/$1/npm" >/dev/null
)

# Writes tls.key, and tls.crt, which is its own authority.
make_certificate() {
    openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:prime256v1 -nodes -days 2 \
        -subj /CN=registry -addext subjectAltName=IP:127.0.0.1 -keyout tls.key -out tls.crt 2>/dev/null
}

# log_in HOST USER:PASSWORD
log_in() {
    jq -n --arg host "$1" --arg login "$2" '{auths: {($host): {auth: ($login | @base64)}}}' \
        >"$REGISTRY_AUTH_FILE"
}

# The test's own store is the host that pulls. This runs a command on the one that publishes.
publisher() {
    carrelfs "$@" --store "$T/publisher"
}

trust_publisher() {
    publisher key export >"$T/publisher.pem"
    carrelfs key trust "$T/publisher.pem" "$@"
}

# publish_file PATH SIZE: the publisher's next base has one more file. Prints the base's id.
publish_file() {
    local tree
    tree=$(mktemp -d "$T/tree.XXXXXX")
    mkdir -p "$(dirname "$tree/$1")"
    head -c "$2" /dev/urandom >"$tree/$1"
    publisher base import "$tree"
}

current_base() {
    cat "$CARRELFS_STORE/current"
}
