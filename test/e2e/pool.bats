#!/usr/bin/env bats
# The pool of downloads, as agents behind gateways meet it.
# shellcheck disable=SC2016,SC2154 # the sandbox's shell expands these; bats sets $stderr
# shellcheck disable=SC2030,SC2031,SC2034 # each test has its own variables, which gateway.bash reads

load helpers
load gateway
load servers
load disk

setup() {
    gateway_setup
    start_fixture moody_registry "$T/moody"
    use_registry "http://$ADDRESS"
}

teardown() {
    servers_teardown
    gateway_teardown
}

# gets PRINCIPAL NAME...: an agent downloads each archive, and it must be what the registry has.
gets() {
    local name urls=()
    for name in "${@:2}"; do urls+=("$(archive "$name")"); done
    install -d -o "$NOBODY" -g "$NOBODY" "$T/$1"
    (cd "$T/$1" && carrelfs run "$1" --network packages -- \
        curl -sfZ --no-progress-meter --remote-name-all "${urls[@]}") && gzip -t "$T/$1"/*.tgz
}

# sent [NAME]: how many bodies the registry has sent.
sent() {
    grep -c "^GET ${1:-.*} 200" "$T/moody/log" || true
}

pooled() {
    find "$CARRELFS_STORE"/pool/?? -type f 2>/dev/null | wc -l
}

@test "each archive is downloaded once, the registry is asked each time, and the bytes are one blob" {
    local names=({etag,dated,bare,chunks}-{10,3000000})
    gets a "${names[@]}"
    gets b "${names[@]}"
    diff -r "$T/a" "$T/b"
    [ "$(sent) $(grep -c ' 304$' "$T/moody/log") $(grep -c '^HEAD' "$T/moody/log")" = "8 4 4" ]
    behind 'curl -so /cache/mine $(archive etag-3000000)'
    local digest
    digest=$(sha256sum <"$T/a/etag-3000000-1.0.0.tgz" | cut -c-64)
    [ "$T/store/pool/refs/$digest" -ef "$T/store/views/alice/refs/$digest" ]
    [ "$(fincore -nbo RES "$T/store/pool/refs/$digest" | xargs)" = 0 ]
    [ -z "$(ls "$T/store/pool/incoming")" ]
    carrelfs gc
    carrelfs fsck
    [ "$(pooled)" = 8 ]
}

@test "metadata is pooled only if the registry can say that it still holds" {
    local ask='for style in etag dated bare; do code $REGISTRY/$style-10; done'
    [ "$(inside a packages "$ask")$(inside b packages "$ask")" = "$(printf '200 %.0s' {1..6})" ]
    [ "$(sent etag-10) $(sent dated-10) $(sent bare-10)" = "1 1 2" ]
}

# All that an agent gets for metadata, and for an archive with GET, HEAD and a range.
observe() {
    inside agent packages --store "$T/$1" --rm 'mkdir /tmp/got; cd /tmp/got; asks=()
        for name in {etag,dated,bare,chunks}-{10,300000}-{a,b}; do
            url=$(archive $name)
            for way in "0 $REGISTRY/$name" "1 $url" "2 -I $url" "3 -r -9 $url"; do
                asks+=(--next -si -w "$name-${way%% *} %{http_code} %{exitcode}\n" -o $name-$way)
            done
        done
        curl -Z --no-progress-meter "${asks[@]:1}" | sort; sed -i "/^date: /Id" *; sha256sum *' 2>/dev/null
}

@test "an agent sees the same with a full pool as with an empty one, however the registry fails" {
    observe full >"$T/sound"
    local seed
    for seed in "${CARRELFS_SEED:-1}" again; do
        echo "$seed" >"$T/moody/seed"
        observe "empty-$seed" >"$T/alone"
        observe full | diff "$T/alone" -
        run ! cmp -s "$T/sound" "$T/alone"
    done
    grep -q ' 304$' "$T/moody/log"
    rm "$T/moody/seed"
    observe full | diff "$T/sound" -
}

has_part() {
    [ -n "$(find "$T/$1" -size +0 -type f)" ]
}

@test "agents share a transfer, which the first cannot slow, and another takes over if it dies" {
    touch "$T/moody/hold"
    hold '(curl -s $(archive etag-8000000) | sleep 600 &)' true
    eventually grep -q GET "$T/moody/log"
    gets b etag-8000000 3>&- &
    local second=$!
    eventually has_part b
    rm "$T/moody/hold"
    wait "$second"
    [ "$(sent)" = 1 ]
    finish

    rm ready go
    touch "$T/moody/hold"
    hold '(curl -so /dev/null $(archive bare-8000000) &)' true
    eventually grep -q bare "$T/moody/log"
    gets c bare-8000000 3>&- &
    second=$!
    eventually has_part c
    kill -KILL "$(gateway_pid broker)"
    rm "$T/moody/hold"
    wait "$second"
    [ "$(sent bare-8000000)" = 2 ]
    carrelfs gc
    [ -z "$(ls "$T/store/pool/incoming")" ]
}

# The first piece has come, but for its last block, which waits for the next. Of the block before
# that, more than the first drip has come, and not all.
drips() {
    local size
    size=$(stat -c %s part) && ((size > 65536 - 8192 + 64 && size < 65536))
}

@test "a tool gets a few bytes while a piece is slow to come, so that it does not give up" {
    touch "$T/moody/hold"
    behind 'curl -sNo part $(archive etag-400000)' 3>&- &
    local agent=$!
    eventually drips
    rm "$T/moody/hold"
    wait "$agent"
    gzip -t <part
}

@test "damage in the pool costs a download, and fsck finds it" {
    damage() {
        printf damage | dd of="$(echo "$T"/store/pool/refs/*)" bs=1 seek=2500000 conv=notrunc status=none
    }
    gets a etag-3000000
    damage
    gets b etag-3000000
    gets c etag-3000000
    [ "$(sent)" = 2 ]
    carrelfs fsck
    echo damage >"$(echo "$T"/store/pool/??/*)"
    gets d etag-3000000
    damage
    run -1 carrelfs fsck
    [[ $output == *"pool/"*" is damaged"* ]]
    carrelfs fsck --repair
    [ "$(pooled)" = 0 ]
}

@test "an entry whose size was damaged to 0 is not given as an empty file" {
    gets a etag-10
    sed -i 's/^{"size":[0-9]*/{"size":0/' "$T"/store/pool/??/*
    gets b etag-10
    [ "$(sent)" = 2 ]
}

@test "the pool keeps to its size, and a large file evicts nothing" {
    echo '{"pool_size": "1M"}' >"$T/config.json"
    gets a etag-200000-{a,b,c,d}
    gets b etag-200000-a
    gets c etag-{900000,3000000}
    [ "$(pooled)" = 4 ]
    gets d etag-200000-{e,f,g,h}
    carrelfs gc
    gets e etag-200000-{a,b}
    [ "$(sent etag-200000-a) $(sent etag-200000-b)" = "1 2" ]
    echo '{"pool_size": 0}' >"$T/config.json"
    gets f etag-200000-a
    [ "$(carrelfs gc --json | jq .pooled)" -gt 0 ]
    [ -z "$(find "$T"/store/{pool,blobs} -type f -size +100k)" ]
}

@test "the pool leaves room on a small disk, and downloads still work" {
    store_on_disk 32M
    gets a etag-20000000 chunks-20000000 etag-10
    [ "$(pooled)" = 1 ]
    behind 'head -c 5000000 /dev/urandom >/cache/file'
}

@test "a login is sent in its own header, follows its file, and has its own part of the pool" {
    echo "Private-Token: one" >"$T/moody/login"
    echo one >"$T/token"
    jq -n --arg url "$REGISTRY/" --arg file "$T/token" \
        '{registries: {npm: {url: $url, header: "Private-Token", token_file: $file}}}' >"$T/config.json"
    hold 'code $(archive etag-10)' 'code $(archive etag-10)'
    echo "Private-Token: two" >"$T/moody/login"
    printf '\xef\xbb\xbftwo\r\n' >"$T/token"
    finish
    [ "$(<"$T/out") $(sent)" = "200 200  2" ]
}

@test "a busy registry is asked again" {
    echo 429 >"$T/moody/busy"
    gets a etag-10
    [ "$(xargs <"$T/moody/log")" = "GET etag-10 429 GET etag-10 200" ]
}

@test "a hit and a miss get past the same errors, and past a registry that fails at HEAD" {
    gets a {etag,bare,nohead}-10
    gets b nohead-10
    local name
    for name in {etag,bare}-10{,-missed}; do
        echo 502 500 >"$T/moody/busy"
        [ "$(behind "code \$(archive $name)")" = "502 " ]
        echo 500 >"$T/moody/busy"
        gets b "$name"
    done
}

@test "a hit is held to the limit on an answer as a miss is" {
    gets a etag-400000
    echo '{"gateway_max_answer": "200K"}' >"$T/config.json"
    [ "$(behind 'code $(archive etag-400000); code $(archive etag-400000-missed)')" = "403 403 " ]
}

@test "a copy that the registry's metadata contradicts is not got from the pool either" {
    echo 1 | gzip -n >"$T/moody/file"
    echo 2 | gzip -n >second
    gets a bare-1
    import_copy "$(copy_of bare-1)" <"$T/moody/file"
    jq -n --arg tarball "$(archive bare-1)" --arg shasum "$(sha1sum <second | cut -c-40)" \
        '{versions: {"1.0.0": {dist: {$tarball, $shasum}}}}' >"$T/moody/file"
    hold 'code $REGISTRY/bare-1' 'curl -s $(archive bare-1) | cmp - second'
    cp second "$T/moody/file"
    finish
}

@test "the headers that are passed on with a hit are the registry's of now" {
    echo "{\"registries\": {\"huggingface\": \"$REGISTRY/\"}}" >"$T/config.json"
    local commit
    for commit in first second; do
        echo $commit >"$T/moody/commit"
        run -0 behind 'curl -si $REGISTRY/etag-10-model/resolve/main/config.json'
        [[ $output == *"x-repo-commit: $commit"* ]]
    done
    [ "$(sent)" = 1 ]
}

@test "a .deb, .xz or .bz2 that lost its end is not kept" {
    echo "{\"registries\": {\"deb\": \"$REGISTRY/\"}}" >"$T/config.json"
    mkdir -p deb/DEBIAN
    printf 'Package: a\nVersion: 1\nArchitecture: all\nMaintainer: a\nDescription: a\n' >deb/DEBIAN/control
    head -c 9000 /dev/urandom >deb/file
    local way file kept=0
    for way in none gzip xz zstd; do dpkg-deb -Z$way -b deb "a_1.${way}_all.deb"; done
    xz <deb/file >a_1.tar.xz
    python3 -c 'import bz2, sys; sys.stdout.buffer.write(bz2.compress(sys.stdin.buffer.read()))' \
        <deb/file >a_1.tar.bz2
    for file in a_1*; do
        head -c -999 "$file" >short
        cat short <(head -c 999 /dev/zero) >blank
        [[ $file != *none* ]] || cp short blank
        [[ $file != *bz2 ]] || cp blank short
        for way in short blank "$file"; do
            cp "$way" "$T/moody/file"
            behind "curl -s $REGISTRY/bare-1-$way/$file | cmp - $way"
        done
        [ "$(pooled)" = $((++kept)) ]
    done
}

@test "a revoked digest is not downloaded again, from the pool or past it" {
    gets a etag-{10,300000}
    local file
    for file in "$T"/a/*; do carrelfs revoke "$(sha256sum <"$file" | cut -c-64)"; done
    local ask='code $(archive etag-10); code $(archive etag-300000); code -r 0-9 $(archive etag-300000)'
    [ "$(behind "$ask")" = "403 403 403 " ]
    carrelfs gc
    [ "$(pooled) $(behind "$ask")" = "0 403 403 403 " ]
    gets b etag-3000000
    [ "$(sent etag-3000000)" = 1 ]
}

@test "leaky_fast_downloads gives a pooled archive without asking, and still asks for metadata" {
    echo '{"leaky_fast_downloads": true}' >"$T/config.json"
    behind 'code $(archive etag-10); code $REGISTRY/etag-10'
    echo "Login: needed" >"$T/moody/login"
    [ "$(behind 'code $(archive etag-10); code $REGISTRY/etag-10')" = "200 403 " ]
}

@test "requests to a registry that speaks HTTP/2 share one connection" {
    start_tls_registry unused
    node -e 'const pem = require("fs").readFileSync(process.argv[1]); let sessions = 0
        const server = require("http2").createSecureServer({key: pem, cert: pem},
            (_, answer) => answer.end(`${sessions} `)).on("session", () => sessions++)
        server.listen(0, "127.0.0.1", () => console.log(String(server.address().port)))' \
        "$T/unused/tls.pem" >"$T/port" 3>&- &
    STARTED+=($!)
    eventually test -s "$T/port"
    use_registry "https://127.0.0.1:$(<"$T/port")"
    [ "$(behind 'curl -sZ --no-progress-meter $(for n in {1..20}; do archive p$n; done)')" = \
        "$(printf '1 %.0s' {1..20})" ]
}

@test "a Maven snapshot that is revoked is refused under both of its names" {
    echo "{\"registries\": {\"maven\": \"$URL/\"}}" >"$T/config.json"
    local folder file ask=
    for folder in {one,two}/1.0-SNAPSHOT; do
        for file in "$folder/${folder%/*}"-1.0-{SNAPSHOT,20240102.030405-6}.jar; do
            curl -s -X PUT -d jar "$URL/org/$file"
            ask+="code $URL/org/$file;"
        done
    done
    [ "$(behind "$ask")" = "200 200 200 200 " ]
    carrelfs revoke pkg:maven/org/one@1.0-SNAPSHOT
    carrelfs revoke pkg:maven/org/two@1.0-20240102.030405-6
    [ "$(behind "$ask")" = "403 403 403 403 " ]
}

@test "a gateway follows the host's resolver when its files are replaced" {
    mkdir "$T/upper" "$T/overlay-work"
    echo "127.0.0.2 registry.test" >"$T/upper/hosts"
    use_registry "http://registry.test:${ADDRESS#*:}"
    export -f behind inside archive hold finish eventually
    run -0 unshare --mount env T="$T" REGISTRY="$REGISTRY" bash -ec '
        mount -t overlay overlay -o "lowerdir=/etc,upperdir=$T/upper,workdir=$T/overlay-work" /etc
        hold true "code \$(archive etag-10)"
        echo "127.0.0.1 registry.test" >/etc/hosts.new
        mv /etc/hosts.new /etc/hosts
        finish'
    [ "$(<"$T/out")" = "200 " ]
}
