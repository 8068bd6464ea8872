#!/usr/bin/env bats
# Packages by name, with the real tools behind a gateway and registries on loopback.
# bats file_tags=slow
# shellcheck disable=SC2030,SC2031

load helpers
load servers
load tools

setup() {
    tools_setup
}

teardown() {
    tools_teardown
}

# installs PRINCIPAL NETWORK COMMAND...: in a view that is removed afterwards.
installs() {
    agent_runs "$1" --rm --network "$2" -- "${@:3}"
}

# is_refused PRINCIPAL COMMAND...: the install fails, and it is the gateway that says why.
is_refused() {
    run ! installs "$1" packages "${@:2}"
    grep '^carrelfs: .*revoked' <<<"$output"
}

readers() {
    jq -r '[.readers[] | "\(.principal):\(.from)"] | sort | join(" ")'
}

NPM=(npm ci --no-audit)
PNPM=(pnpm install --frozen-lockfile)
YARN=(yarn install --frozen-lockfile)

# A project with the lockfiles of npm and of the pnpm that is on PATH. "bad" and its other version
# have a file in common.
node_project() {
    own_home
    start_made_up_npm
    # shellcheck disable=SC2154 # start_made_up_npm sets it
    export pnpm_config_registry=$npm_config_registry YARN_REGISTRY=$npm_config_registry
    made_up_project . bad@1.0.0 @scope/good@1.0.0
    pnpm install --lockfile-only --store-dir "$T/resolving" --config.cache-dir="$T/resolving"
    rm -rf node_modules
}

@test "npm, pnpm 10 and yarn: a digest takes every form of a package, and a purl bars it" {
    uses_from_npm pnpm-10 pnpm@10
    uses_from_npm yarn-1 yarn@1
    node_project
    yarn install --cache-folder "$T/resolving"
    cp node_modules/bad/data "$T/data"
    rm -r node_modules
    carrelfs warm package-lock.json
    run -0 carrelfs revoke --dry-run "$(sha256sum <"$T/data" | cut -c1-64)"
    [[ $output == "No base has a file with this digest"*"Archives were not searched"* ]]

    carrelfs warm pnpm-lock.yaml yarn.lock
    installs by-npm none "${NPM[@]}"
    installs by-pnpm none "${PNPM[@]}"
    installs by-yarn none "${YARN[@]}"
    installs cold packages npm install --no-audit bad@2.0.0
    mount_view mounted
    [ -n "$(find "$T/mounted" -name '*bad*')" ]
    while read -r file; do
        carrelfs inspect "$file" | grep -F "package    pkg:npm/bad@1.0.0"
    done < <(grep -rl '"name": "bad"' "$T/mounted/pnpm/store" "$T/mounted/yarn")

    integrity=$(jq -r '.packages["node_modules/bad"].integrity' package-lock.json)
    carrelfs trace "$integrity" --json | jq -e --arg path "$PWD/package-lock.json" \
        --arg sha256 "$(sha256sum <package-lock.json | cut -c1-64)" \
        'any(.packages[0].brought_by[]; .command == "warm" and .lockfiles == [{$path, $sha256}])'

    npm pack bad@1.0.0 --cache "$T/resolving" --pack-destination "$T"
    tarball=$(sha256sum <"$T/bad-1.0.0.tgz" | cut -c1-64)
    run -0 carrelfs revoke "$tarball"
    [[ $output == *by-npm* && $output == *by-pnpm* && $output == *by-yarn* ]]
    run ! installs pnpm-after-digest none "${PNPM[@]}" --config.fetch-retries=0
    [[ $output == *bad-1.0.0.tgz* ]]
    [ -z "$(find "$T/mounted/yarn" "$T/mounted/pnpm/store" -name '*bad*')" ]
    carrelfs revoke --undo "$tarball"

    [ "$(carrelfs revoke pkg:npm/bad --json | readers)" = \
        "by-npm:base by-pnpm:base by-yarn:base cold:upstream mounted:base" ]
    : >"$T/npm-registry/log"
    is_refused npm-after "${NPM[@]}"
    is_refused pnpm-after "${PNPM[@]}" --config.fetch-retries=0
    is_refused yarn-after "${YARN[@]}"
    run -1 grep tgz "$T/npm-registry/log"
    carrelfs sbom | jq -e '[.components[].purl] == ["pkg:npm/%40scope/good@1.0.0"]'

    carrelfs revoke --undo pkg:npm/bad
    installs undone none "${PNPM[@]}"
}

@test "pnpm 11: a revoked version goes, and the file that another version shares stays" {
    uses_from_conda node-22 nodejs=22
    uses_from_npm pnpm-11 pnpm@11
    node_project
    mkdir "$T/of-other"
    echo '{"dependencies": {"bad": "2.0.0"}}' >"$T/of-other/package.json"
    (cd "$T/of-other" && pnpm install --lockfile-only --store-dir "$T/resolving" --config.cache-dir="$T/resolving")
    carrelfs warm pnpm-lock.yaml "$T/of-other/pnpm-lock.yaml"
    installs before none "${PNPM[@]}"
    shared=$(sha256sum <"$T/of-before/node_modules/bad/data" | cut -c1-64)
    carrelfs revoke --dry-run "$shared" --json |
        jq -e '[.files[].purl] | sort == ["pkg:npm/bad@1.0.0", "pkg:npm/bad@2.0.0"]'

    carrelfs revoke pkg:npm/bad@1.0.0
    is_refused after "${PNPM[@]}" --config.fetch-retries=0
    installs other none "${PNPM[@]}"
    carrelfs trace "$shared" --json | jq -e 'any(.base_readers[]; .principal == "other")'
    [ "$(carrelfs trace pkg:npm/bad@1.0.0 --json | readers)" = before:base ]
}

@test "npm: a package goes though its lockfile has only a SHA-1 for it" {
    own_home
    start_made_up_npm
    made_up_project . bad@1.0.0
    sha1=$(curl -fsS --noproxy '*' "${npm_config_registry}bad/-/bad-1.0.0.tgz" | openssl sha1 -binary | base64)
    sed -i "s|sha512-[^\"]*|sha1-$sha1|" package-lock.json
    carrelfs warm package-lock.json
    installs before none "${NPM[@]}" --offline
    carrelfs revoke pkg:npm/bad@1.0.0 --json >"$T/report"
    is_refused after "${NPM[@]}"
    [ "$(readers <"$T/report")" = before:base ]
}

@test "Bun: a pre-release goes, and another of that package stays" {
    uses_from_conda bun bun
    own_home
    start_made_up_npm
    export BUN_CONFIG_REGISTRY=$npm_config_registry
    mkdir "$T/of-other"
    echo '{"dependencies": {"@scope/early": "3.0.0-rc.1"}}' >package.json
    echo '{"dependencies": {"@scope/early": "3.0.0-rc.2"}}' >"$T/of-other/package.json"
    for project in . "$T/of-other"; do
        BUN_INSTALL_CACHE_DIR=$T/resolving bun install --lockfile-only --cwd "$project"
    done
    carrelfs warm bun.lock "$T/of-other/bun.lock"
    installs before none bun install --frozen-lockfile
    carrelfs revoke pkg:npm/@scope/early@3.0.0-rc.1 --json >"$T/report"
    is_refused after bun install --frozen-lockfile
    [ "$(readers <"$T/report")" = before:base ]
    carrelfs sbom | jq -e '[.components[] | .version, .properties[].value] | sort == ["3.0.0-rc.2", "bun", "registry"]'
}

@test "Bun: a pre-release goes from an imported cache too" {
    uses_from_conda bun bun
    own_home
    start_made_up_npm
    export BUN_CONFIG_REGISTRY=$npm_config_registry
    for version in 3.0.0-rc.2 3.0.0-rc.1; do
        echo "{\"dependencies\": {\"@scope/early\": \"$version\"}}" >package.json
        BUN_INSTALL_CACHE_DIR=$T/seed/bun bun install
    done
    rm -r node_modules
    carrelfs base import "$T/seed"
    installs before none bun install --frozen-lockfile
    carrelfs revoke pkg:npm/@scope/early@3.0.0-rc.1 --json >"$T/report"
    is_refused after bun install --frozen-lockfile
    [ "$(readers <"$T/report")" = before:base ]
    carrelfs sbom | jq -e '[.components[].version] == ["3.0.0-rc.2"]'
}

@test "yarn berry: a package goes, scoped or not" {
    uses_from_npm yarn-4 @yarnpkg/cli-dist@4
    own_home
    start_made_up_npm
    export YARN_NPM_REGISTRY_SERVER=${npm_config_registry%/} YARN_UNSAFE_HTTP_WHITELIST=127.0.0.1
    echo '{"dependencies": {"bad": "1.0.0", "@scope/bad": "1.0.0"}}' >package.json
    echo 'npmMinimalAgeGate: 0' >.yarnrc.yml
    touch yarn.lock
    YARN_ENABLE_IMMUTABLE_INSTALLS=false YARN_GLOBAL_FOLDER=$T/resolving yarn install --mode=update-lockfile
    carrelfs warm yarn.lock
    installs before none yarn install --immutable
    for name in bad @scope/bad; do
        carrelfs revoke "pkg:npm/$name@1.0.0" --json >"$T/report"
        jq -e '.packages[0].bases | any(.forms == ["registry", "yarn-berry"])' "$T/report"
        [[ $(readers <"$T/report") == *before:base ]]
        is_refused "after-${name//[@\/]/}" yarn install --immutable
        carrelfs revoke --undo "pkg:npm/$name@1.0.0"
    done
}

@test "uv and pip: a purl takes both forms, and their downloads are suggested after --rm" {
    uses_debian pip
    uses_from_conda uv uv
    start_small_registries
    export PIP_INDEX_URL=$REGISTRY/python/simple PIP_TRUSTED_HOST=127.0.0.1
    export UV_DEFAULT_INDEX=$PIP_INDEX_URL
    printf '[project]\nname = "project"\nversion = "1"\ndependencies = ["alpha", "beta"]\n' >pyproject.toml
    uv lock --no-cache
    local pip=(pip install --no-compile --target site alpha==1.0.0)
    installs cold packages "${pip[@]}"
    carrelfs base suggest --min-principals 1 --json | jq -e '[.packages[].purl] == ["pkg:pypi/alpha@1.0.0"]'

    carrelfs warm uv.lock
    pip download --cache-dir "$T/seed/pip" --dest "$T/wheels" alpha==1.0.0
    carrelfs base import "$T/seed"
    installs by-uv none uv sync --frozen
    carrelfs revoke --dry-run "$(cat "$T"/wheels/*.whl | sha256sum | cut -c1-64)" | grep by-uv

    carrelfs revoke pkg:pypi/Alpha@1.0 --json >"$T/report"
    jq -e '.packages[0].bases | any(.forms == ["pip", "registry", "uv"])' "$T/report"
    [ "$(readers <"$T/report")" = "by-uv:base cold:upstream" ]
    package_bytes
    is_refused uv-after uv sync --frozen
    is_refused pip-after "${pip[@]}"
    [ "$(package_bytes)" = 0 ]
}

@test "uv and pip: an sdist goes from an imported cache, with the wheel that was built from it" {
    uses_debian pip
    uses_from_conda uv uv
    start_small_registries
    export PIP_INDEX_URL=$REGISTRY/python/simple PIP_TRUSTED_HOST=127.0.0.1
    export UV_DEFAULT_INDEX=$PIP_INDEX_URL
    local install=(install --target site built==1.0.0 alpha==1.0.0)
    PIP_CACHE_DIR=$T/seed/pip pip "${install[@]}"
    rm -r site
    UV_CACHE_DIR=$T/seed/uv uv pip "${install[@]}"
    rm -r site
    carrelfs base import "$T/seed"
    package_bytes
    installs by-pip packages pip "${install[@]}"
    installs by-uv packages uv pip "${install[@]}"
    [ "$(package_bytes)" = 0 ]

    carrelfs revoke pkg:pypi/built@1.0.0 --json >"$T/report"
    [ "$(readers <"$T/report")" = "by-pip:base by-uv:base" ]
    is_refused pip-after pip "${install[@]}"
    is_refused uv-after uv pip "${install[@]}"
    mount_view looking
    [ -z "$(find "$T/looking" -name 'built*' ! -type d ! -name built.rkyv)" ]
    run -1 grep -r "NAME = 'built'" "$T/looking"
}

@test "what npm downloads on the host's network is suggested after run --rm" {
    own_home
    start_made_up_npm
    made_up_project . wanted@1.0.0
    installs a host "${NPM[@]}"
    installs b host "${NPM[@]}"
    carrelfs base suggest --min-principals 2 --json | jq -e '[.packages[].purl] == ["pkg:npm/wanted@1.0.0"]'
}

@test "sbom passes CycloneDX's validator, for a base and for a principal" {
    needs_program npm
    uses_tool cyclonedx npm install --prefix "$TOOLS/cyclonedx" --ignore-scripts \
        @cyclonedx/cyclonedx-library@8 ajv@8 ajv-formats@3 ajv-formats-draft2019@1 packageurl-js@2
    check() {
        node "$REPO/test/e2e/fixtures/check-sbom.mjs" "$TOOLS/cyclonedx/node_modules"
    }
    for path in 'apt/g++_4%3a12.2.0-3_amd64.deb' go/cache/download/example.test/mod/@v/{v1.0.0.zip,v0.9.0.mod} \
        maven/org/slf4j/api/2.0/api-2.0.jar uv/wheels-v5/pypi/Zope.Event/5.0-py3-none-any.http \
        registry/npm/https,registry.test/4/@types/ms/-/ms-1.0.0.tgz; do
        install -D <(echo "$path") "$T/seed/$path"
    done
    carrelfs base import "$T/seed" --base team
    carrelfs sbom --base team >"$T/base.json"
    check <"$T/base.json"
    diff <(jq -r '.components[].purl' "$T/base.json") - <<END
pkg:deb/debian/g%2B%2B@4:12.2.0-3
pkg:golang/example.test/mod@v1.0.0
pkg:maven/org.slf4j/api@2.0
pkg:npm/%40types/ms@1.0.0
pkg:pypi/zope-event@5.0
END
    jq -e '.components[3] | .group == "@types" and .name == "ms" and .hashes[0].alg == "SHA-256"' "$T/base.json"
    run ! check < <(jq '.components[0].type = "no type"' "$T/base.json")

    carrelfs run a --base team --rm -- sh -c 'cat /cache/apt/*.deb /cache/go/cache/download/*/*/@v/*.mod'
    carrelfs sbom --principal a >"$T/principal.json"
    check <"$T/principal.json"
    jq -e '[.components[].name] == ["g++"]' "$T/principal.json"
    refused 1 "there is no base 'taem'" carrelfs sbom --base taem
}
