# A registry on loopback, and sandboxes behind gateways to it.
# shellcheck shell=bash

gateway_setup() {
    common_setup
    needs_fuse
    needs_root
    STARTED=()
    unset http_proxy https_proxy all_proxy no_proxy HTTP_PROXY HTTPS_PROXY ALL_PROXY NO_PROXY
    install -d -o "$NOBODY" -g "$NOBODY" "$T/work"
    cd "$T/work" || return
    start_registry registry
    use_registry "$URL"
}

gateway_teardown() {
    [ -z "${RUNNER:-}" ] || finish || true
    kill "${STARTED[@]}" 2>/dev/null || true
    common_teardown
}

# start_registry NAME: serves fixtures/open_registry.py from $T/NAME, and sets $PORT and $URL.
start_registry() {
    mkdir -p "$T/$1"
    : >"$T/$1/log"
    /usr/bin/python3 "$REPO/test/e2e/fixtures/open_registry.py" "$T/$1" 3>&- &
    STARTED+=($!)
    eventually test -s "$T/$1/port"
    PORT=$(<"$T/$1/port")
    URL=http://127.0.0.1:$PORT
    [ ! -e "$T/$1/tls.pem" ] || URL=https://127.0.0.1:$PORT
}

# start_tls_registry NAME: the same over TLS, with a certificate that the operator trusts.
start_tls_registry() {
    mkdir "$T/$1"
    openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=test \
        -addext subjectAltName=IP:127.0.0.1 -keyout "$T/key.pem" -out "$T/ca.pem" 2>/dev/null
    cat "$T/key.pem" "$T/ca.pem" >"$T/$1/tls.pem"
    export NODE_EXTRA_CA_CERTS=$T/ca.pem
    start_registry "$1"
}

# use_registry URL: makes it the operator's npm registry.
use_registry() {
    REGISTRY=$1
    export npm_config_registry=$1/
}

# archive NAME: the URL of a package's archive.
archive() {
    echo "$REGISTRY/$1/-/$1-1.0.0.tgz"
}

# inside PRINCIPAL NETWORK [OPTION]... SCRIPT: runs a script in a sandbox. It has $REGISTRY, archive,
# and `code CURL-ARGUMENT...`, which prints an answer's status and saves its body in ~/body.
inside() {
    # shellcheck disable=SC2016 # the sandbox's shell expands it
    local tools='code() { curl -s -m 50 -o ~/body -w "%{http_code} " "$@"; }'
    carrelfs run "$1" --rw . --network "$2" "${@:3:$#-3}" --env REGISTRY="$REGISTRY" -- \
        bash -c "$(declare -f archive); $tools; ${*: -1}"
}

# behind [OPTION]... SCRIPT: the same, for alice with --network packages.
behind() {
    inside alice packages "$@"
}

# hold [OPTION]... BEFORE AFTER: starts alice's sandbox, and returns when BEFORE has run. `finish`
# lets AFTER run, and waits. The output goes to $T/out and $T/err.
hold() {
    behind "${@:1:$#-2}" "${*: -2:1}; touch ready; until [ -e go ]; do sleep 0.05; done; ${*: -1}" \
        >"$T/out" 2>"$T/err" 3>&- &
    RUNNER=$!
    eventually test -e ready
}

finish() {
    local runner=$RUNNER
    RUNNER=
    touch "$T/work/go"
    wait "$runner"
}

# gateway_pid front|fetcher: that process of the sandbox that `hold` started.
gateway_pid() {
    local name=carrelfs-$1
    pgrep -P "$(pgrep -x -P "$RUNNER" carrelfs)" -x "${name:0:15}"
}

# asked [NAME]: the requests that a registry got, as "METHOD PATH".
asked() {
    cut -d' ' -f1,2 "$T/${1:-registry}/log"
}

# copy_of NAME: the path of the registry copy of a package's archive.
copy_of() {
    local place=${REGISTRY/:\/\//,}
    echo "registry/npm/$place/3/$1/-/$1-1.0.0.tgz"
}

# import_copy PATH: makes a base with standard input as that file.
import_copy() {
    install -D -m 644 /dev/stdin "$T/seed/$1"
    carrelfs base import "$T/seed" >/dev/null
}
