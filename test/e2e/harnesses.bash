# Tasks under the real docker-compose, with the commands that Harbor and Inspect give it. The engine
# has a network of its own, which stands for the host's. `load harnesses` after `load runtime`.
# shellcheck shell=bash

# start_fixture runs its servers on that network.
exec_fixture() {
    exec nsenter --target "$NAMESPACE" --net /usr/bin/python3 "$@"
}

harness_setup() {
    runtime_setup
    uses_from_conda compose docker-compose
    uses_from_conda redis redis-server
    servers_setup
    start_namespace --net
    start_made_up_npm
    configure '{}'
    start_docker "$@"
    with_engines ip address add 192.0.2.1/32 dev lo
    start_daemon host-port "$ENGINES/bin/busybox" httpd -f -p 8000 -h "$T/npm-registry"
    wait_for with_engines curl -f http://192.0.2.1:8000/port
    mkdir task
    cp "$REPO"/conf/harnesses/*.yaml .
    task_file main >task/docker-compose.yaml
    task_file default >task/task.yaml
    echo "include: [{path: [task.yaml, $T/inspect.yaml]}]" >task/compose.yaml
}

harness_teardown() {
    stop_daemon host-port
    engine_teardown
}

# task_file SERVICE: an agent's service and a database.
task_file() {
    cat <<END
services:
  $1:
    image: $IMAGE
    working_dir: /tmp
    stop_grace_period: 0s
    environment: [CARRELFS_AS_OF]
    depends_on: {db: {condition: service_healthy}}
  db:
    image: $IMAGE
    volumes: ["$TOOLS/redis:/redis:ro", "/lib/$(uname -m)-linux-gnu:/lib/$(uname -m)-linux-gnu:ro"]
    command: /redis/bin/redis-server --protected-mode no
    healthcheck: {test: nc 127.0.0.1 6379 </dev/null, interval: 1s, retries: 300}
END
}

compose() {
    DOCKER_HOST=unix://$T/docker.sock DOCKER_CONFIG=$T/docker-client docker-compose --progress quiet "$@"
}

# harbor PROJECT ARGUMENT...
harbor() {
    compose --project-name "$1" --project-directory "$T/task" -f "$T/task/docker-compose.yaml" -f "$T/harbor.yaml" "${@:2}"
}

# inspect PROJECT ARGUMENT...
inspect() {
    compose --project-name "$1" -f "$T/task/compose.yaml" "${@:2}"
}

# A script that finds the cache and the database new, and then uses both.
# shellcheck disable=SC2016,SC2034
WORK='ask() { node -e "net.connect(6379, \"db\").end(\"$1\\n\").pipe(process.stdout)"; }
    test ! -e /cache/note
    touch /cache/note
    ask "INCR visits" | grep :1
    npm install --no-audit --fetch-retries=0 shared
    test -s node_modules/shared/data'

address_of() {
    docker inspect -f '{{range .NetworkSettings.Networks}}{{.IPAddress}}{{end}}' "$1"
}
