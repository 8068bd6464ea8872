# Real npm projects for the end-to-end tests. `load npm` after `load helpers`.
# shellcheck shell=bash

export npm_config_audit=false npm_config_fund=false npm_config_update_notifier=false

# npm_project WORKLOAD DIR: makes DIR a copy of test/workloads/WORKLOAD that is ready for `npm ci`.
npm_project() {
    "$REPO/test/workloads/checkout" "$1" "$2"
}

# npm_filled_cache WORKLOAD: prints the path of a plain npm cache that holds the workload's
# packages. It is downloaded once and shared between tests, so only read it.
npm_filled_cache() (
    local tools=${CARRELFS_TEST_TOOLS:-/var/tmp/carrelfs-test-tools} key
    key=$({ npm config get registry && cat "$REPO/test/workloads/$1/package-lock.json"; } | sha256sum)
    local cache=$tools/npm-cache-$1-${key:0:12}
    mkdir -p "$tools"
    exec 9>"$cache.lock"
    flock 9
    if [ ! -d "$cache" ]; then
        rm -rf "$cache.new"
        npm_project "$1" "$cache.new/project" &&
            (cd "$cache.new/project" && npm ci --ignore-scripts --cache ../cache >&2) &&
            rm -rf "$cache.new/cache/_logs" &&
            mv "$cache.new/cache" "$cache" || return
        rm -rf "$cache.new"
    fi
    echo "$cache"
)
