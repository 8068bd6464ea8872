#!/usr/bin/env bats
# A gateway fetches ahead the metadata that its agent will need.
# shellcheck disable=SC2016 # the sandbox's shell expands these

load helpers
load gateway
load servers

setup() {
    gateway_setup
    start_fixture graph_registry "$T/graph"
    use_registry "http://$ADDRESS"
    echo '{"root": {"1.0.0": {"first": "^1", "@scope/second": "*", "absent": "1",
                              "first/-/first-1.0.0.tgz": "1", "../up": "1", "alias": "npm:x@1"}},
        "first": {"1.0.0": {"older": "1"}, "1.2.0": {"chosen": "1"}, "1.3.0-rc.1": {"early": "1"},
                  "2.0.0": {"newer": "1"}},
        "dated": {"1.0.0": {"first": "*"}},
        "@scope/second": {"1.0.0": {"deeper": "1"}}, "chosen": {"1.0.0": {}}}' >"$T/graph/graph.json"
}

teardown() {
    servers_teardown
    gateway_teardown
}

reached() {
    sort "$T/graph/log" | xargs
}

@test "what the chosen versions need is asked for once, before the agent asks" {
    hold 'code $REGISTRY/root; code $REGISTRY/first' \
        'code $REGISTRY/absent; code $REGISTRY/chosen; jq -r .name ~/body'
    eventually grep -qx chosen "$T/graph/log"
    eventually grep -qx @scope/second "$T/graph/log"
    finish
    [ "$(<"$T/out")" = "200 200 404 200 chosen" ]
    [ "$(reached)" = "@scope/second absent chosen first root" ]
}

@test "an answer that was fetched ahead is given once, and the next is the registry's of then" {
    hold 'code $REGISTRY/root; code $REGISTRY/first; code $REGISTRY/chosen' 'code $REGISTRY/chosen'
    echo '{}' >"$T/graph/graph.json"
    finish
    [ "$(<"$T/out")" = "200 200 200 404 " ]
}

@test "a lone request starts nothing" {
    [ "$(behind 'code $REGISTRY/root; code $REGISTRY/other')" = "200 404 " ]
    [ "$(reached)" = "other root" ]
}

@test "a version that a date hides leads to nothing that the agent could time" {
    hold --as-of 2021-06-01 'code $REGISTRY/dated; code $REGISTRY/first' 'code $REGISTRY/chosen'
    eventually grep -qx chosen "$T/graph/log"
    finish
    [ "$(reached)" = "chosen dated first" ]
}

failed_twice() {
    [ "$(grep -cx chosen "$T/graph/log")" = 2 ]
}

@test "a guess that failed does not fail the agent's own request" {
    cp "$T/graph/graph.json" "$T/sound.json"
    jq '.chosen = 500' "$T/sound.json" >"$T/graph/graph.json"
    hold 'code $REGISTRY/root; code $REGISTRY/first' 'code $REGISTRY/chosen'
    eventually failed_twice
    mv "$T/sound.json" "$T/graph/graph.json"
    finish
    [ "$(<"$T/out")" = "200 200 200 " ]
}

@test "a private registry's document tells the public one no name, even if it was asked of that" {
    start_fixture graph_registry "$T/private"
    echo '{"inner": {"1.0.0": {"unpublished": "1"}}}' >"$T/private/graph.json"
    jq -n --arg public "$REGISTRY/" --arg private "http://$ADDRESS/" \
        '{registries: {npm: [{url: $public, private: false}, {url: $private, private: true}]}}' \
        >"$T/config.json"
    hold 'code $REGISTRY/inner; code $REGISTRY/root; code $REGISTRY/first' 'code $REGISTRY/chosen'
    eventually grep -qx chosen "$T/graph/log"
    eventually grep -qx @scope/second "$T/graph/log"
    finish
    [ "$(<"$T/out")" = "200 200 200 200 " ]
    run ! grep -x unpublished "$T/graph/log" "$T/private/log"
}

sockets_of() {
    find "/proc/$1/fd" -lname 'socket:*' | wc -l
}

has_sockets() {
    [ "$(sockets_of "$1")" = "$2" ]
}

@test "an idle gateway gives up the answers that its agent never asked for" {
    hold true 'code $REGISTRY/root; code $REGISTRY/first
        touch asked; until [ -e done ]; do sleep 0.5; done'
    local front idle
    front=$(gateway_pid front)
    idle=$(sockets_of "$front")
    touch go
    eventually test -e asked
    local busy rc=0
    busy=$(sockets_of "$front")
    eventually has_sockets "$front" "$idle" || rc=$?
    touch "done"
    ((busy >= idle + 3 && rc == 0))
}
