#!/usr/bin/env bats
# The set-up scripts of test/tasks, with the same image and command under each runtime:
#   bats test/long/tasks.bats
# TASKS may be a pattern for some of their names. Packages of apt, npm and conda-forge come from this
# machine's registries, and all else from mocks. With no carrelfs, a task is on the host's network.
# shellcheck disable=SC2016 # the container's shell expands these

load ../e2e/helpers
load ../e2e/servers
load ../e2e/tools
load ../e2e/services
load ../e2e/runtime

IMAGES=$TOOLS/task-images

# A gateway reaches the mocks as its outbound proxy, and a container with none by the names in $T/hosts.
serve_mocks() {
    local names loopback=127.$((RANDOM % 250 + 1)).$((RANDOM % 250)).1
    REAL_UV=$TOOLS/uv/bin/uv start_fixture public_services "$T/services"
    PROXY=http://$ADDRESS
    repository github.com/acme/widget package.json '{"name": "widget", "version": "1.0.0"}'
    repository github.com/acme/widget index.js ''
    mkdir names
    echo "$loopback" >names/address
    echo "${ADDRESS#*:}" >names/proxy
    openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:prime256v1 -nodes -subj /CN=services -CA "$IMAGES/ca.pem" \
        -CAkey "$IMAGES/ca.key" -addext basicConstraints=CA:FALSE -keyout names/tls.pem -out names/tls.crt \
        -addext "subjectAltName=$(openssl x509 -in services/ca.pem -noout -ext subjectAltName | tail -1 | tr -d ' ')"
    cat names/tls.crt >>names/tls.pem
    start_fixture own_names "$T/names"
    names=$(openssl x509 -in services/ca.pem -noout -ext subjectAltName | grep -o 'DNS:[^,]*' | cut -d: -f2)
    xargs printf -- "--add-host=%s:$loopback\n" <<<"$names" >hosts
    echo "--add-host=$HOSTNAME:127.0.0.1" >>hosts
}

setup_file() {
    runtime_setup
    uses_from_conda uv uv
    uses_tool task-images unshare --mount "$REPO/test/tasks/make-images" "$IMAGES"
    start_namespace
    serve_mocks
    export NPM
    NPM=$(npm config get registry)
    cat /etc/ssl/certs/ca-certificates.crt services/ca.pem >authorities.pem
    local real
    real=$({
        echo "$NPM"
        apt-get indextargets --format '$(REPO_URI)'
        "$REPO/conf/client-default" conda
    } | cut -d/ -f3 | sort -u | paste -sd,)
    configure "{allow_git: [\"https://github.com/acme/\"],
        registries: {proxy: \"$PROXY\", no_proxy: \"$real\", ca_file: \"$T/authorities.pem\"}}"
    [ -z "${NEWER:-}" ] || uses_newer_engines
    export NEWER_ENGINES
    start_docker
    start_podman
}

teardown_file() {
    engine_teardown
}

# uses_image ENGINE NAME. Node.js and uv have their own lists of authorities, which lack the mocks'.
uses_image() {
    "$1" image inspect "localhost/$2" >/dev/null 2>&1 && return
    local policy=() variable changes=(--change 'WORKDIR /app' --change "ENV NPM=$NPM")
    [ "$1" = docker ] || policy=(--signature-policy "$T/policy.json")
    changes+=(--change 'ENV PATH=/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin')
    for variable in NODE_EXTRA_CA_CERTS SSL_CERT_FILE; do
        [ "$2" = bare ] || changes+=(--change "ENV $variable=/etc/ssl/certs/ca-certificates.crt")
    done
    "$1" import "${policy[@]}" "${changes[@]}" "$IMAGES/$2.tar" "localhost/$2" >/dev/null 2>&1
}

# all_pass COMMAND...: the engine's command, up to the image. Each task's result is a line of the output.
all_pass() {
    local script name image user failed=0
    for script in "$REPO"/test/tasks/*.sh; do
        name=$(basename "$script" .sh)
        [[ $name =~ ${TASKS:-.} ]] || continue
        image=$(sed -n 's/^# image: //p' "$script") user=root
        [ "$image" != agent ] || image=full user=agent
        uses_image "${1%%_*}" "$image"
        if "$@" --rm --user $user "localhost/$image" timeout 600 bash -eo pipefail -c "$(<"$script")" >"$T/said" 2>&1 3>&-; then
            echo "#   passed $name" >&3
        else
            failed=1
            echo "#   FAILED $name" >&3
            { tail -n 12 "$T/said" && carrelfs log --refused | tail -n 2 | cut -d" " -f4-; } | cut -c1-250 | sed 's/^/#       /' >&3
        fi
    done
    return $failed
}

@test "Docker, runc" {
    mapfile -t hosts <hosts
    all_pass docker run --runtime runc --network host "${hosts[@]}"
}

@test "Docker, carrelfs over runc" {
    all_pass docker run --runtime carrelfs
}

@test "Docker, carrelfs over crun" {
    all_pass docker run --runtime carrelfs-crun
}

@test "Podman, runc" {
    mapfile -t hosts <hosts
    all_pass podman_with_no_flag --runtime runc run --network host "${hosts[@]}"
}

@test "Podman, carrelfs over runc" {
    all_pass podman run --network none
}

@test "Podman, carrelfs over crun" {
    all_pass podman --runtime-flag carrelfs-oci-runtime=crun run --network none
}

@test "an image that is committed after a task runs its project and trusts its own authorities, without carrelfs" {
    uses_image docker full
    docker run --name task --runtime carrelfs localhost/full bash -ec "$(<"$REPO/test/tasks/own-authority.sh")"'
        npm install -g @yarnpkg/cli-dist@4 pnpm@10
        mkdir /app/yarn /app/pnpm
        cd /app/yarn; echo {} >package.json; touch yarn.lock; yarn add ms@2
        cd /app/pnpm; pnpm init; pnpm add ms@2' 3>&-
    docker commit task localhost/committed
    docker rm task
    docker run --rm --runtime runc --network none localhost/committed bash -ec '
        (cd yarn; yarn node -e "require(\"ms\")")
        (cd pnpm; pnpm exec node -e "require(\"ms\")")
        openssl verify /usr/local/share/ca-certificates/own.crt
        openssl crl2pkcs7 -nocrl -certfile /etc/ssl/certs/ca-certificates.crt | openssl pkcs7 -print_certs -noout >/tmp/names
        if grep -Rils carrelfs /tmp/names /etc /usr/local/{etc,share} /.yarnrc.yml --exclude mtab; then exit 1; fi
        test -z "$(find /etc /usr/local/share -iname "*carrelfs*" -type f -size +0)"'
}
