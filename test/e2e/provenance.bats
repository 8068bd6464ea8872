#!/usr/bin/env bats
# The provenance xattrs, inspect, verify and keys.

load helpers

setup() {
    common_setup
    import_sample_base
    mount_view alice
    echo hello >alice/own
    carrelfs key export >store.pem
}

teardown() {
    common_teardown
}

digest_of() {
    sha256sum <"$1" | cut -d' ' -f1
}

# payload NAME PATH: what one of the file's envelopes holds.
payload() {
    provenance "$1" "$2" | jq -r .payload | base64 -d
}

# openssl_verifies NAME PATH KEY: checks one envelope with no help from carrelfs.
openssl_verifies() {
    local type
    type=$(provenance "$1" "$2" | jq -r .payloadType)
    payload "$1" "$2" >body
    provenance "$1" "$2" | jq -r '.signatures[0].sig' | base64 -d >signature
    { printf 'DSSEv1 %d %s %d ' "${#type}" "$type" "$(stat -c %s body)" && cat body; } >message
    openssl pkeyutl -verify -rawin -pubin -inkey "$3" -in message -sigfile signature
}

# rewrite NAME PATH FILTER: edits an envelope's payload with jq, and keeps its signature.
rewrite() {
    local edited
    edited=$(payload "$1" "$2" | jq -cj "$3" | base64 -w0)
    setfattr -n "user.carrelfs.$1" \
        -v "$(provenance "$1" "$2" | jq -c --arg p "$edited" '.payload = $p')" "$2"
}

@test "getfattr shows the five xattrs on every regular file, and on nothing else" {
    touch alice/empty
    for file in own empty small large; do
        [ "$(getfattr -d "alice/$file" | sed -n 's/^user\.carrelfs\.\([a-z0-9]*\)=.*/\1/p' | xargs)" = \
            "origin principal provenance sha256 signer" ]
        [ "$(provenance sha256 "alice/$file")" = "$(digest_of "alice/$file")" ]
        (($(provenance provenance "alice/$file" | wc -c) < 1024))
    done
    [ "$(provenance origin alice/own) $(provenance principal alice/own)" = "self alice" ]
    [ "$(provenance origin alice/small) $(provenance principal alice/small)" = "base operator" ]
    [ -z "$(getfattr -d alice/tree)" ]
}

@test "the statement is in-toto, and has the time of the last write" {
    written=$(TZ=UTC date -r alice/own +%FT%T.%NZ)
    touch -d @1 alice/own
    payload provenance alice/own | jq -e --arg digest "$(digest_of alice/own)" --arg time "$written" '
        ._type == "https://in-toto.io/Statement/v1" and .subject[0].digest.sha256 == $digest
        and .predicate == {principal: "alice", origin: "self", time: $time}'
}

@test "openssl alone verifies both envelopes" {
    for file in alice/own alice/small; do
        openssl_verifies signer "$file" store.pem
        printf -- '-----BEGIN PUBLIC KEY-----\nMCowBQYDK2VwAyEA%s\n-----END PUBLIC KEY-----\n' \
            "$(payload signer "$file" | jq -r .publicKey)" >signer.pem
        openssl_verifies provenance "$file" signer.pem
        run ! openssl_verifies provenance "$file" store.pem
    done
}

@test "renaming keeps provenance, and changing one byte makes it self" {
    before=$(provenance provenance alice/small)
    mv alice/small alice/tree/renamed
    [ "$(provenance provenance alice/tree/renamed)" = "$before" ]
    printf F | dd of=alice/tree/renamed conv=notrunc status=none
    [ "$(provenance origin alice/tree/renamed)" = self ]
    [ "$(provenance sha256 alice/tree/renamed)" = "$(digest_of alice/tree/renamed)" ]
    carrelfs verify alice
}

@test "two principals who wrote the same bytes each see only themselves" {
    mount_view bob
    echo hello >bob/own
    remount_view alice
    remount_view bob
    [ "$(provenance principal alice/own) $(provenance principal bob/own)" = "alice bob" ]
    [ "$(payload signer alice/own | jq .publicKey)" != "$(payload signer bob/own | jq .publicKey)" ]
}

@test "setting provenance changes nothing, removing it is EPERM, and other xattrs work" {
    setfattr -n user.carrelfs.principal -v operator alice/own
    setfattr -n user.carrelfs.extra -v x alice/own
    [ "$(provenance principal alice/own)" = alice ]
    run ! provenance extra alice/own
    LC_ALL=C run ! setfattr -x user.carrelfs.signer alice/own
    [[ $output == *"Operation not permitted"* ]]

    setfattr -n user.note -v mine alice/small
    cp --preserve=xattr alice/small alice/copy
    [ "$(getfattr --only-values -n user.note alice/copy)" = mine ]
    [ "$(provenance origin alice/copy)" = self ]
}

@test "inspect explains provenance, and goes on past a file that has none" {
    run -0 carrelfs inspect alice/own
    [[ $output == *"$(digest_of alice/own)"*"self: written"*"principal  alice"* ]]
    carrelfs inspect --json alice/own alice/small |
        jq -e 'map([.origin, .principal, .signer]) == [["self", "alice", "alice"], ["base", "operator", "operator"]]'
    run -1 carrelfs inspect store.pem alice/own
    [[ $output == *"store.pem: no provenance"*"principal  alice"* ]]
    refused 1 "is a directory" carrelfs inspect alice/tree
}

@test "verify recurses, and follows no symlink" {
    ln -s "$T/store.pem" alice/tree/outside
    ln -s "$T/seed" alice/tree/folder
    mkfifo alice/fifo
    carrelfs verify --json alice | jq -e '. == {verified: 5, failed: 0, skipped: 4, failures: []}'
    refused 1 "it is a symlink" carrelfs verify alice/link
    refused 1 "No such file" carrelfs verify alice/missing
}

@test "verify --key works on a cp -a copy, with no store, home or config" {
    cp -a alice copy
    carrelfs umount alice
    rm -r store
    echo broken >config.json
    run -0 env -u HOME carrelfs verify --key store.pem copy
    [[ $output == "5 verified, 0 failed"* ]]
    [ ! -e store ]
}

@test "verify fails changed content" {
    cp -a alice copy
    echo more >>copy/tree/deep/leaf
    refused 1 "copy/tree/deep/leaf: the content has changed" carrelfs verify copy
    run -1 carrelfs verify --json copy
    jq -e '.verified == 4 and .failures[0].path == "copy/tree/deep/leaf"' <<<"$output"
}

@test "verify fails a changed statement" {
    cp -a alice/own copy
    echo forged >copy
    setfattr -n user.carrelfs.sha256 -v "$(digest_of copy)" copy
    rewrite provenance copy ".subject[0].digest.sha256 = \"$(digest_of copy)\""
    refused 1 "signature is not its signer's" carrelfs verify copy
}

@test "verify fails a signer for another principal" {
    mount_view bob
    echo hello >bob/own
    cp -a alice/own copy
    setfattr -n user.carrelfs.signer -v "$(provenance signer bob/own)" copy
    refused 1 "the signer speaks for 'bob'" carrelfs verify copy
    rewrite signer copy '.principal = "alice"'
    refused 1 "no trusted store key" carrelfs verify copy
}

@test "verify fails a plain xattr that disagrees with the statement" {
    for change in origin=base principal=operator "sha256=$(digest_of store.pem)"; do
        cp -a --remove-destination alice/own copy
        setfattr -n "user.carrelfs.${change%=*}" -v "${change#*=}" copy
        refused 1 "user.carrelfs.${change%=*} disagrees" carrelfs verify copy
    done
}

@test "verify fails a file with no provenance or a malformed one, and escapes its name" {
    mkdir plain
    cp alice/own plain/$'\e[2J'
    refused 1 'plain/\x1b[2J: no provenance' carrelfs verify plain
    cp -a alice/own copy
    setfattr -n user.carrelfs.provenance -v "$(provenance signer copy)" copy
    refused 1 "is malformed" carrelfs verify copy
}

@test "verify fails a foreign key until it is trusted" {
    carrelfs key export --store other >other.pem
    refused 1 "no trusted store key" carrelfs verify --key other.pem alice/own
    refused 1 "no trusted store key" carrelfs verify --store other alice/own
    carrelfs verify --key other.pem --key store.pem alice/own
    carrelfs key trust --store other store.pem
    carrelfs verify --store other alice/own
    carrelfs key export --store other | cmp - other.pem
}

@test "key untrust takes back one trusted key, by id or by file, and never the store's own" {
    carrelfs key export --store third >third.pem
    carrelfs key trust --store other store.pem
    carrelfs key trust --store other third.pem
    carrelfs key list --store other --json >keys
    [ "$(jq -c 'map(.state)' keys)" = '["current","trusted","trusted"]' ]
    refused 1 "this store's own" carrelfs key untrust --store other "$(jq -r '.[0].key_id' keys)"
    refused 1 "neither a trusted key's id nor a file" carrelfs key untrust --store other 1234

    carrelfs key untrust --store other "$(jq -r '.[2].key_id' keys)"
    carrelfs verify --store other alice/own
    carrelfs key untrust --store other store.pem
    refused 1 "no trusted store key" carrelfs verify --store other alice/own
    refused 1 "no key in store.pem is trusted" carrelfs key untrust --store other store.pem
    [ "$(carrelfs key list --store other --json | jq length)" = 1 ]
    carrelfs fsck --store other
}

@test "a key file that is not a public key is refused" {
    openssl genpkey -algorithm ed25519 -out private.pem
    refused 1 "holds a private key" carrelfs key trust private.pem
    refused 1 "not an Ed25519 public key" carrelfs verify --key config.json alice/own
    refused 1 "needs the store" carrelfs verify --store nowhere alice/own
    [ ! -e nowhere ]
}

@test "key rotate keeps old provenance verifiable, and signs new with the new key" {
    cp -a alice/own old-copy
    carrelfs key rotate
    carrelfs key export >all.pem
    carrelfs key export --current >new.pem
    run -1 cmp new.pem store.pem

    remount_view alice
    mount_view bob
    echo new >bob/own
    carrelfs verify alice bob old-copy
    carrelfs verify --key all.pem alice bob old-copy
    carrelfs verify --key store.pem old-copy
    openssl_verifies signer bob/own all.pem
    refused 1 "no trusted store key" carrelfs verify --key store.pem bob/own
    refused 1 "no trusted store key" carrelfs verify --key new.pem old-copy
}
