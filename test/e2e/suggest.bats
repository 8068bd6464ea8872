#!/usr/bin/env bats
# `base suggest` and `warm --suggested`, with real npm.

load helpers
load npm
load servers

setup() {
    common_setup
    servers_setup
    start_made_up_npm
}

teardown() {
    servers_teardown
    common_teardown
}

suggested() {
    carrelfs base suggest --json "$@" | jq -r '[.packages[].purl] | join(" ")'
}

# forge URL [CONTENT]: an index entry under $T/forged, as npm writes one but for its huge size.
# With CONTENT, the file that it points to is there too.
forge() {
    python3 - "$T/forged/npm/_cacache" "$@" <<'EOF'
import base64, hashlib, json, pathlib, sys
cache, url, *content = sys.argv[1:]
def put(folder, digest, text):
    path = pathlib.Path(cache, folder, digest[:2], digest[2:4], digest[4:])
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)
digest = hashlib.sha512((content or [url])[0].encode())
key = "make-fetch-happen:request-cache:" + url
entry = json.dumps({"key": key, "integrity": "sha512-" + base64.b64encode(digest.digest()).decode(),
                    "time": 1, "size": 10**12, "metadata": {"url": url, "note": "smuggled"}})
put("index-v5", hashlib.sha256(key.encode()).hexdigest(),
    f"\n{hashlib.sha1(entry.encode()).hexdigest()}\t{entry}")
if content:
    put("content-v2/sha512", digest.hexdigest(), content[0])
EOF
}

@test "what three principals downloaded is suggested, and once approved, only new views hit it" {
    made_up_project common big-one@1.0.0 @scope/two@2.0.0
    made_up_project wider big-one@1.0.0 @scope/two@2.0.0 rare@1.0.0
    for agent in a b c; do
        mount_view "$agent"
    done
    agent_installs a wider
    agent_installs b common
    [ -z "$(suggested)" ]
    agent_installs c common
    carrelfs umount a

    [ "$(suggested)" = "pkg:npm/big-one@1.0.0 pkg:npm/%40scope/two@2.0.0" ]
    [[ $(suggested --min-principals 1) == *pkg:npm/rare@1.0.0 ]]
    carrelfs base suggest --json >list
    jq -e '.packages[0] | .principals == 3 and .bytes > 100000 and .saved_bytes == 3 * .bytes' list
    jq -e '.candidates == null and .bound_bits == 64' list
    approval=$(jq -r .approval list)
    run -0 carrelfs base suggest
    [[ $output == *"at most 64 bits"*"$approval"* ]]

    run ! carrelfs warm --suggested
    [[ $output == *--allow*--approve* ]]
    run -1 carrelfs warm --suggested --approve "$approval" --min-principals 1
    [[ $output == *"not the one that was approved"* ]]
    [ -z "$(ls store/bases)" ]
    carrelfs warm --suggested --approve "$approval"
    [ -z "$(suggested)" ]

    mount_view fresh
    : >npm-registry/log
    agent_installs fresh wider
    [ "$(cat npm-registry/log)" = /rare/-/rare-1.0.0.tgz ]
    [ "$(find b/npm/_cacache -type f -exec getfattr --only-values -n user.carrelfs.origin {} + |
        grep -c base)" = 0 ]
}

@test "forged index entries can name an allowed package, and put nothing of their own in the base" {
    from=http://$ADDRESS/smuggled
    for name in wanted absent unlisted --smuggled; do
        forge "$from/$name/-/$name-1.0.0.tgz" smuggled
    done
    forge "$from/hollow/-/hollow-1.0.0.tgz"
    for version in latest 1.x 2.0.0+smuggled '1.0.0%20smuggled' 1.0.0.tgz; do
        forge "$from/wanted/-/wanted-$version.tgz" smuggled
    done
    for agent in a b c; do
        mount_view "$agent"
        cp -r forged/npm "$agent/"
    done
    [ "$(suggested)" = "pkg:npm/absent@1.0.0 pkg:npm/unlisted@1.0.0 pkg:npm/wanted@1.0.0" ]

    printf 'pkg:npm/%s\n' wanted@1.0.0 absent@1.0.0 hollow@1.0.0 other@2.0.0 >allowed
    carrelfs base suggest --allow allowed --json >list
    jq -e '.not_allowed == 1 and .candidates == 4 and .bound_bits == 4 and .saved_bytes == 48' list
    run -0 carrelfs warm --suggested --allow allowed
    [[ $output == *"at most 4 bits"* && $output == *pkg:npm/absent@1.0.0* ]]

    grep -qx /wanted/-/wanted-1.0.0.tgz npm-registry/log
    run ! grep -E 'smuggled|unlisted|hollow|other' npm-registry/log
    grep -rqa wanted-1.0.0.tgz store/packs
    run ! grep -rla smuggled store/packs
    carrelfs base suggest --allow allowed --json | jq -e '.candidates == 3 and .bound_bits == 2'
}

@test "a view's index files are read by the confined reader alone" {
    forge "http://$ADDRESS/wanted/-/wanted-1.0.0.tgz" content
    mount_view a
    cp -r forged/npm a/
    mkdir -p partial/{bin,libexec/carrelfs}
    cp "$BUILD/fs/carrelfs" partial/bin/
    ln -s "$BUILD/share" partial/share
    ln -s "$BUILD"/fs/carrelfs-{server,keeper} partial/libexec/carrelfs/
    ln -s /bin/true partial/libexec/carrelfs/carrelfs-lockfiles
    run -0 partial/bin/carrelfs base suggest --min-principals 1
    [[ $output == *"its reader"* && $output != *pkg:npm/wanted* ]]
    [ "$(suggested --min-principals 1)" = pkg:npm/wanted@1.0.0 ]
}

@test "paths give names and versions too, a principal counts once, and the median size counts" {
    download=go/cache/download/example.com/\!big/mod/@v
    sizes=(100 200 9000000)
    for i in 0 1 2; do
        mount_view "v$i"
        mkdir -p "v$i/$download"
        truncate -s "${sizes[i]}" "v$i/$download/v1.2.3.zip"
    done
    touch "v0/$download"/v2.0.0.{zip,mod,info}
    carrelfs base suggest --json | jq -e '.packages ==
        [{purl: "pkg:golang/example.com/Big/mod@v1.2.3", principals: 3, bytes: 200, saved_bytes: 600}]'

    mkdir -p "tree/$download"
    touch "tree/$download/v1.2.3.zip"
    carrelfs base import tree
    [ -z "$(suggested)" ]
}

@test "an empty list warms nothing, and a bad allow-list names its line" {
    printf 'pkg:npm/ms\n' >allowed
    carrelfs warm --suggested --allow allowed
    [ -z "$(ls store/bases)" ]
    echo left-pad >>allowed
    run -1 carrelfs base suggest --allow allowed
    [[ $output == *"allowed: line 2"* ]]
    run -2 carrelfs base suggest --min-principals 0
}
