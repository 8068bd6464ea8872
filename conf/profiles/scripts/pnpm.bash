# shellcheck shell=bash

rehearse() {
    defer_to_package_manager pnpm node
    if [ -e package.json ]; then
        pnpm install --frozen-lockfile --ignore-scripts --reporter=append-only
    else
        pnpm fetch --ignore-scripts --reporter=append-only
    fi
}

fetch() {
    [ -n "$DEPENDENCIES" ] || exec pnpm store add -- "$@"
    for package; do
        (cd "$(mktemp -d)" && echo '{}' >package.json && pnpm add --reporter=append-only -- "$package")
    done
}

# pnpm 11 and later check a lockfile against the registry unless they have a record of its digest.
describe() {
    # The document before the last lists plugins, which pnpm would install.
    node "$SCRIPTS/node.cjs" last-document
    [[ $(pnpm --version) =~ ^(.|10)\. ]] || pnpm fetch --prod --ignore-scripts --ignore-pnpmfile >/dev/null 2>&1 || true
    node "$SCRIPTS/node.cjs" pnpm-facts
}

fill() {
    local verified=$CARRELFS_CACHE/pnpm/cache/lockfile-verified.jsonl status=0
    local install=(pnpm install --frozen-lockfile --ignore-scripts --reporter=append-only)
    [ ! -e "$verified" ] || mv "$verified" earlier
    node "$SCRIPTS/node.cjs" pnpm-lockfile
    # The check caches each package's metadata, unless the project's own install never fetched it.
    "${install[@]}" >/dev/null 2>&1 || pnpm_config_trust_lockfile=true "${install[@]}" || status=$?
    rm -f "$verified"
    node "$SCRIPTS/node.cjs" pnpm-finish
    return "$status"
}
