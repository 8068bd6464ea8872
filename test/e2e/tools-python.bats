#!/usr/bin/env bats
# pip and uv, on small packages from loopback.
# bats file_tags=slow

load helpers
load servers
load tools

setup() {
    tools_setup
    uses_debian python3
    [[ $BATS_TEST_DESCRIPTION != uv* ]] || uses_from_conda uv uv
    start_small_registries
    export PIP_INDEX_URL=$REGISTRY/python/simple PIP_TRUSTED_HOST=127.0.0.1
    export UV_DEFAULT_INDEX=$PIP_INDEX_URL
}

teardown() {
    tools_teardown
}

# uv_project DEPENDENCY...
uv_project() {
    printf '[project]\nname = "project"\nversion = "1"\nrequires-python = ">=3.8"\n' >pyproject.toml
    echo "dependencies = [${1:+$(printf '"%s",' "$@")}]" >>pyproject.toml
    uv lock --no-cache
}

@test "pip downloads no package after a warm" {
    uses_debian pip
    echo '# -*- coding: utf-8 -*-' >requirements.txt
    printf 'alpha==1.0.0  # see https://example.test/why\r\n-r more/requirements.txt' >>requirements.txt
    mkdir more
    echo beta==1.0.0 | iconv -t UTF-16 >more/requirements.txt
    downloads_only_when_cold requirements.txt -- pip install --target site -r requirements.txt
    [ -f "$T/of-fresh/site/beta/__init__.py" ]
    fits_path_rules pip/http
}

@test "pip's includes may have any name in the project, and are checked like the lockfile" {
    uses_debian pip
    mkdir -p requirements/.ci
    printf '%s\n' '--requirement=.ci/base.in' '-c "the pins.json"  # why' >requirements/dev.txt
    printf 'alpha\n-r../rest\n' >requirements/.ci/base.in
    echo beta >requirements/rest
    echo alpha==1.0.0 >"requirements/the pins.json"
    downloads_only_when_cold requirements/dev.txt -- pip install --target site -r requirements/dev.txt
    [ -f "$T/of-fresh/site/beta/__init__.py" ]

    cd requirements
    echo '--no-binary :all:' >rest
    refused 1 '".ci/base.in": "../rest": "--no-binary" is an option' carrelfs warm dev.txt
    echo '-r rest' >rest
    refused 1 "includes itself" carrelfs warm dev.txt
    echo beta >../beside.txt
    echo '-r ../beside.txt' >rest
    refused 1 "outside the lockfile's folder" carrelfs warm dev.txt
    ln -s .. link
    echo '-r link/beside.txt' >rest
    refused 1 "symlink" carrelfs warm dev.txt
}

@test "pip builds no sdist, and takes no option or source from the project" {
    uses_debian pip
    echo unbuilt==1.0.0 >requirements.txt
    run -1 carrelfs warm .
    [[ $output == *"No matching distribution"* ]]
    for line in '--no-binary :all:' '-e . --no-binary :all:' '# coding: utf-7 coding: utf-8' \
        '-i https://pypi.org/simple' '--index-url http://elsewhere.invalid/simple' \
        'alpha @ http://elsewhere.invalid/alpha.whl' './local' '-r /etc/passwd' \
        '--pre "--no-binary=:all:"' $'\xc2\xa0--no-binary :all:'; do
        echo "$line" >requirements.txt
        run -1 carrelfs warm .
        [[ $output == 'carrelfs: ./requirements.txt: "'* ]]
    done
    [ "$(package_bytes)" = 0 ]

    # With no requirement left, pip asks no index.
    printf '%s\n' '-i https://pypi.org/simple' $'-e .\r' . '.[dev]  # why' >requirements.txt
    run -0 env -u PIP_INDEX_URL -u PIP_EXTRA_INDEX_URL PIP_CONFIG_FILE=/dev/null carrelfs warm .
    [[ $output == *'skipping "-e ." in ./requirements.txt'* ]]
}

@test "uv downloads no package after a warm, and fetches a revoked one again" {
    uv_project alpha beta
    downloads_only_when_cold uv.lock -- uv sync --frozen
    agent_runs offline --no-network -- uv run --frozen python -c 'import alpha, beta'
    base_has_purl pkg:pypi/alpha@1.0.0 alpha/__init__.py
    fits_path_rules 'archive-v0|http$'

    revoke_file alpha/__init__.py
    agent_runs later -- uv run --frozen python -c 'import alpha, beta'
    grep alpha-1.0.0 "$T/registry/log"
    run ! grep beta-1.0.0 "$T/registry/log"

    run -0 carrelfs warm uv.lock
    [[ $output == *"left out pkg:pypi/alpha@1.0.0: revoked"* ]]
    base_files >"$T/files"
    run ! grep -E 'archive.*alpha|wheels.*alpha' "$T/files"
    fetch_by_name uv pkg:pypi/beta
    base_has_purl pkg:pypi/beta@1.0.0
}

@test "uv is warmed with each of two extras that conflict" {
    uv_project
    printf '%s\n' '[project.optional-dependencies]' 'cpu = ["alpha"]' 'gpu = ["beta"]' '[tool.uv]' \
        'conflicts = [[{extra = "cpu"}, {extra = "gpu"}]]' >>pyproject.toml
    uv lock --no-cache
    carrelfs warm .
    agent_runs fresh --no-network -- sh -c 'uv sync --frozen --extra cpu && uv sync --frozen --extra gpu'
}

@test "uv builds no sdist" {
    uv_project unbuilt
    run -1 carrelfs warm uv.lock
    [[ $output == *"uv failed"* && $output != *"the sdist was built"* ]]
}

@test "uv and pip log in as the operator, and the base has no trace of the login" {
    uses_debian pip
    uv_project alpha
    echo beta==1.0.0 >requirements.txt
    echo operator:s3cret-word >"$T/registry/login"
    PIP_INDEX_URL=http://operator:s3cret-word@$ADDRESS/python/simple
    UV_DEFAULT_INDEX=$PIP_INDEX_URL
    carrelfs warm .
    base_files >"$T/files"
    grep alpha/__init__.py "$T/files"
    grep ^pip/ "$T/files"
    run -1 grep -rlE "s3cret-word|$(printf operator:s3cret-word | base64)" "$T/base"
}
