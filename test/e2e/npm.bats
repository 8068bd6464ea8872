#!/usr/bin/env bats
# Real npm, through real mounts.

load helpers
load npm

setup() {
    common_setup
}

teardown() {
    common_teardown
}

# bats test_tags=slow
@test "two principals, one not root, run npm ci --offline from one base at once" {
    needs_root
    cache=$(npm_filled_cache api-express-jest)
    carrelfs base import "$cache"
    mount_view a
    mount_view b --owner "$NOBODY"
    npm_project api-express-jest project-a
    npm_project api-express-jest project-b
    chown -R "$NOBODY:$NOBODY" project-b
    node=$(node -p process.execPath) script=$(realpath "$(command -v npm)")
    # Root's own Node.js may be out of another user's reach.
    if ! as_user "$NOBODY" test -r "$script" -a -x "$node"; then
        cp -r "${script%/bin/*}" npm
        cp "$node" node
        node=$T/node script=$T/npm/bin/npm-cli.js
    fi
    install=(ci --offline --ignore-scripts --registry "$(npm config get registry)")

    (cd project-a && npm "${install[@]}" --cache "$T/a") 3>&- &
    first=$!
    (cd project-b && as_user "$NOBODY" env HOME="$PWD" "$node" "$script" \
        "${install[@]}" --cache "$T/b")
    wait "$first"

    diff -r --exclude .package-lock.json project-a/node_modules project-b/node_modules
    (cd project-b && node -e 'require("express")()')
    for name in a b; do
        (($(view_field "$name" hit_files) > 400))
        (($(view_field "$name" written_bytes) < 1024 * 1024))
    done
    carrelfs verify a b
}

@test "what one principal's npm put in its cache is a miss for another" {
    mount_view a
    mount_view b
    mkdir package
    echo '{"name": "private-package", "version": "1.0.0"}' >package/package.json
    tar -czf package.tgz package
    npm cache add --offline --cache "$T/a" ./package.tgz
    npm cache ls --cache "$T/a" | grep package.tgz
    run -0 npm cache ls --cache "$T/b"
    [[ $output != *package.tgz* ]]
    [ ! -e b/_cacache/content-v2 ]
}
