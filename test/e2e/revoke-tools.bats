#!/usr/bin/env bats
# After a revocation, the real package managers fetch that package afresh into a view that stayed
# mounted, and no other. Downloads are counted at registries on loopback.
# bats file_tags=slow

load helpers
load servers
load tools

setup() {
    tools_setup
}

teardown() {
    tools_teardown
}

@test "npm fetches a promoted package again once it is revoked" {
    own_home
    start_made_up_npm
    made_up_project . bad@1.0.0 good@1.0.0
    downloads() {
        : >"$T/npm-registry/log"
        npm ci --cache "$T/$1/npm" --prefer-offline --no-audit --no-update-notifier >&2
        sed -n 's|.*/||; /tgz$/p' "$T/npm-registry/log" | sort | xargs
    }
    mount_view alice
    [ "$(downloads alice)" = "bad-1.0.0.tgz good-1.0.0.tgz" ]
    approval=$(carrelfs promote alice npm --json | jq -r .approval)
    carrelfs promote alice npm --approve "$approval"
    mount_view bob
    [ "$(downloads bob)" = "" ]

    npm pack bad@1.0.0 --cache "$T/resolving"
    run -0 carrelfs revoke "$(sha256sum <bad-1.0.0.tgz | cut -c1-64)"
    [[ $output == *pkg:npm/bad@1.0.0*bob*read* ]]
    run -1 grep -r bad-1.0.0 "$T/bob/npm/_cacache/index-v5"
    [ "$(downloads bob)" = bad-1.0.0.tgz ]
    [ -f node_modules/bad/data ]
    [ "$(downloads bob)" = "" ]
}

@test "uv fetches a whole package again when one file of its tree is revoked" {
    uses_debian python3
    uses_from_conda uv uv
    start_small_registries
    export UV_DEFAULT_INDEX=$REGISTRY/python/simple UV_LINK_MODE=copy
    downloads() {
        : >"$T/registry/log"
        rm -rf site
        UV_CACHE_DIR=$T/$1/uv uv pip install --target site alpha==1.0.0 beta==1.0.0 >&2
        sed -n 's|.*/\([a-z]*\)-[^/]*\.whl$|\1|p' "$T/registry/log" | sort -u | xargs
    }
    [ "$(downloads seed)" = "alpha beta" ]
    carrelfs base import "$T/seed"
    mount_view bob
    [ "$(downloads bob)" = "" ]

    cp site/alpha/__init__.py revoked.py
    carrelfs revoke "$(sha256sum <revoked.py | cut -c1-64)"
    [ -z "$(find "$T/bob/uv/archive-v0" -name 'alpha*')" ]
    [ "$(downloads bob)" = alpha ]
    cmp revoked.py site/alpha/__init__.py
}
