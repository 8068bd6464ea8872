#!/usr/bin/env bats
# Lockfiles of unusual shapes, warmed from a registry of made-up packages.
# bats file_tags=slow

load helpers
load servers
load tools

setup() {
    tools_setup
    needs_program npm
}

teardown() {
    tools_teardown
}

# with_registry: call it after any tool is installed, since it hides the real one.
with_registry() {
    own_home
    start_made_up_npm
}

# lock [OPTION]...: writes package-lock.json for the package.json that is there.
lock() {
    npm install --package-lock-only --no-audit --cache "$T/resolving" "$@"
}

# warm_alone: warms a copy of package-lock.json that has no manifest beside it.
warm_alone() {
    mkdir "$T/alone"
    cp package-lock.json "$T/alone"
    carrelfs warm "$T/alone/package-lock.json"
}

installs_with_no_request() {
    : >"$T/npm-registry/log"
    agent_runs fresh -- npm ci --no-audit
    run -1 grep tgz "$T/npm-registry/log"
}

@test "lockfileVersion 1, with an alias and no package.json, is fetched whole" {
    with_registry
    echo '{"dependencies": {"left": "^1.0.0", "other": "npm:right@2.0.0"}}' >package.json
    lock --lockfile-version 1
    warm_alone
    installs_with_no_request
    [ -f "$T/of-fresh/node_modules/other/data" ]
}

@test "a lockfile with workspaces and no manifests is fetched whole" {
    with_registry
    mkdir -p packages/inner
    echo '{"workspaces": ["packages/*"], "dependencies": {"left": "1.0.0"}}' >package.json
    echo '{"name": "inner", "dependencies": {"right": "2.0.0"}}' >packages/inner/package.json
    lock
    warm_alone
    installs_with_no_request
    [ -f "$T/of-fresh/node_modules/right/data" ]
}

@test "a workspace in a hidden folder is fetched" {
    with_registry
    mkdir -p .github/action
    echo '{"workspaces": [".github/action"], "dependencies": {"left": "1.0.0"}}' >package.json
    echo '{"name": "action", "dependencies": {"right": "2.0.0"}}' >.github/action/package.json
    lock
    carrelfs warm .
    installs_with_no_request
    [ -f "$T/of-fresh/node_modules/right/data" ]
}

@test "yarn berry: patches and catalogs install offline, and the project's own bytes stay out" {
    uses_from_npm yarn-4 @yarnpkg/cli-dist@4
    with_registry
    export YARN_NPM_REGISTRY_SERVER=http://$ADDRESS YARN_UNSAFE_HTTP_WHITELIST=127.0.0.1
    mkdir -p .yarn/patches own
    echo '{"name": "own", "version": "1.0.0"}' >own/package.json
    echo 'catalog: {listed: ^1.0.0}' >.yarnrc.yml
    printf '%s\n' 'diff --git a/added.js b/added.js' 'new file mode 100644' '--- /dev/null' \
        '+++ b/added.js' '@@ -0,0 +1 @@' '+console.log("patched")' >.yarn/patches/a.patch
    echo '{"dependencies": {"left": "patch:left@npm%3A1.0.0#~/.yarn/patches/a.patch", "@scope/right": "*",
            "listed": "catalog:", "resolve": "1.0.0", "own": "file:./own"},
        "resolutions": {"@scope/right": "patch:@scope/right@1.0.0#./.yarn/patches/a.patch"}}' >package.json
    touch yarn.lock
    YARN_GLOBAL_FOLDER=$T/resolving YARN_ENABLE_IMMUTABLE_INSTALLS=false YARN_NPM_MINIMAL_AGE_GATE=0 \
        yarn install --mode=update-lockfile
    mkdir "$T/changed"
    echo '{"dependencies": {"left": "1.0.0"}}' >"$T/changed/package.json"
    printf '%s\n' '__metadata:' "$(grep -m1 '^  version' yarn.lock)" '' '"left@npm:1.0.0":' '  version: 1.0.0' \
        '  resolution: "left@npm:1.0.0"' '  dependencies:' \
        '    free-text: "patch:left@npm%3A1.0.0#optional!builtin<compat/resolve>"' \
        '  languageName: node' '  linkType: hard' >"$T/changed/yarn.lock"
    carrelfs warm . "$T/changed"
    base_files >"$T/files"
    run -1 grep -E 'patch|own|free-text' "$T/files"
    agent_runs fresh --no-network -- yarn install --immutable
    [ "$(agent_runs fresh -- yarn node -e 'require("left/added")')" = patched ]
    sed -i 's|left@npm%3A1.0.0|left@someone/repository|' package.json
    refused 1 "is outside the registries" carrelfs warm .
}

@test "with resolved, npm needs neither prefer-offline nor the variable that it warns of" {
    with_registry
    made_up_project . left@1.0.0
    sed -i 's/\.tgz"/.tgz#0123456789abcdef"/' package-lock.json
    carrelfs warm .
    base_files >"$T/files"
    run -1 grep -r 0123456789abcdef "$T/base/npm"
    run -0 agent_runs fresh --env npm_config_prefer_offline=false --env npm_config_store_dir= \
        --no-network -- npm ci --no-audit --fetch-retries=0
    [[ $output != *warn* ]]
}

@test "a link to a folder beside the project is accepted" {
    with_registry
    mkdir ../beside
    echo '{"name": "beside", "version": "1.0.0"}' >../beside/package.json
    echo '{"dependencies": {"beside": "file:../beside", "left": "1.0.0"}}' >package.json
    lock
    carrelfs warm .
    base_has_purl pkg:npm/left@1.0.0
}

@test "a package that is named like a field of the lockfile is checked too" {
    with_registry
    jq -n --arg url "${npm_config_registry:?}bin/-/bin-1.0.0.tgz?a-message" \
        '{lockfileVersion: 1, dependencies: {bin: {version: $url}}}' >package-lock.json
    refused 1 "is outside the registries" carrelfs warm .
}

@test "a lockfile cannot have the registry's token sent without TLS" {
    with_registry
    made_up_project . left@1.0.0
    echo "//$ADDRESS/:_authToken=the-operators-token" >"$HOME/.npmrc"
    npm_config_registry=https://$ADDRESS/ refused 1 "is outside the registries" carrelfs warm .
}

@test "yarn 1: a lockfile cannot file one package under another's name" {
    uses_from_npm yarn-1 yarn@1
    with_registry
    export YARN_REGISTRY=$npm_config_registry
    echo '{"dependencies": {"left": "1.0.0", "@scope/a.b": "1.0.0", "free-text": "npm:right@1.0.0"}}' >package.json
    yarn install --cache-folder "$T/resolving"
    rm -r node_modules
    cp yarn.lock "$T/honest"
    sed -i '/^left@/,/^$/{s|left/-/left-1.0.0.tgz[^"]*|wrong/-/wrong-1.0.0.tgz|; /integrity/d}' yarn.lock
    run -0 carrelfs warm yarn.lock
    [[ $output == *'left out "npm-left-1.0.0'* ]]
    base_files >"$T/files"
    run -1 grep -E 'npm-left|free-text' "$T/files"
    sed 's|"free-text@|"@a/../../planted@|' "$T/honest" >yarn.lock
    refused 1 "leads out of" carrelfs warm yarn.lock
    sed '/^left@/,/^$/s|integrity \(.*\)|integrity "\1 sha1-FreeText"|' "$T/honest" >yarn.lock
    carrelfs warm yarn.lock
    base_files >"$T/files"
    run -1 grep -r FreeText "$T/base/yarn"
    cp "$T/honest" yarn.lock
    : >"$T/npm-registry/log"
    agent_runs fresh --env YARN_REGISTRY -- yarn install --frozen-lockfile
    [ "$(grep tgz "$T/npm-registry/log")" = /right/-/right-1.0.0.tgz ]

    # The second entry stops the warm before anything is fetched.
    mkdir "$T/unset"
    default=$(env -i PATH="$PATH" HOME="$T/unset" npm config get registry)
    printf '%s@1:\n  resolved "%s/a.tgz"\n' a "${default%/}" b http://127.0.0.1:1 >yarn.lock
    refused 1 "${default%/}/a.tgz\" is outside" carrelfs warm yarn.lock
    refused 1 '127.0.0.1:1/a.tgz" is outside' env -i PATH="$PATH" HOME="$T/unset" \
        CARRELFS_STORE="$CARRELFS_STORE" CARRELFS_CONFIG="$CARRELFS_CONFIG" carrelfs warm yarn.lock
}
