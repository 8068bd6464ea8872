# An npm project with one real dependency. `load small-project` after `load helpers`.
# shellcheck shell=bash

export npm_config_audit=false npm_config_fund=false npm_config_update_notifier=false

# small_project DIR: makes DIR with a lockfile, and leaves the package in the npm cache DIR.cache.
small_project() {
    mkdir "$1"
    echo '{"name": "small", "version": "1.0.0", "dependencies": {"ms": "2.1.3"}}' >"$1/package.json"
    (cd "$1" && npm install --ignore-scripts --omit-lockfile-registry-resolved=false --cache "$1.cache")
    rm -r "$1/node_modules"
}
