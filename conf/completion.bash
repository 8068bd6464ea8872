# Bash completion for carrelfs. It reads --help, so it knows each command and option.
# shellcheck shell=bash

_carrelfs() {
    local program=$1 current=$2 previous=$3 name='' word words='' commands i
    commands=$("$program" --help 2>/dev/null | sed -En 's/^  ([a-z]+( [a-z]+)?)(  .*)?$/\1/p')
    COMPREPLY=()
    for ((i = 1; i < COMP_CWORD; i++)); do
        word=${COMP_WORDS[i]}
        if [ "$word" = -- ]; then
            ((i + 1 < COMP_CWORD)) || mapfile -t COMPREPLY < <(compgen -c -- "$current")
            return 0
        fi
        word=${name:+$name }$word
        if [[ $'\n'$commands$'\n' == *$'\n'"$word"[$' \n']* ]]; then
            name=$word
        fi
    done

    local help
    # shellcheck disable=SC2086 # a name may be two words
    help=$("$program" $name --help 2>/dev/null)
    if [[ $previous == --* && $help == *" $previous "[A-Z]* ]]; then
        return 0 # an option's value: the shell offers file names
    elif [[ $current == -* ]]; then
        words=$(sed -En 's/^  (-., |    )(--[a-z-]+).*/\2/p' <<<"$help")
    else
        words=$(sed -En "s/^${name:+$name }([a-z]+).*/\1/p" <<<"$commands" | sort -u)
    fi
    mapfile -t COMPREPLY < <(compgen -W "$words" -- "$current")
}

complete -o default -F _carrelfs carrelfs
