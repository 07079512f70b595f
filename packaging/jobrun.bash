# shellcheck shell=bash
# Bash completion for jobrun, which works out the candidates itself.
_jobrun() {
    local words line=${COMP_LINE:0:COMP_POINT}
    # Not COMP_WORDS, which is also split at every "=".
    # shellcheck disable=SC2162 # a backslash keeps a space within its word
    read -a words <<<"$line"
    [[ $line != *[^\\]" " ]] || words+=("")
    mapfile -t COMPREPLY < <("$1" complete "${words[@]:1}" 2>/dev/null </dev/null)
    if [[ ${words[-1]} = *=* ]]; then
        # A group's choices. Bash replaces only what follows the "=".
        [[ ${COMP_WORDBREAKS-=} != *=* ]] || COMPREPLY=("${COMPREPLY[@]#*=}")
    elif [[ ${#words[@]} = 2 && ${#COMPREPLY[@]} != 0 ]]; then
        compopt -o filenames 2>/dev/null
        mapfile -t -O "${#COMPREPLY[@]}" COMPREPLY < <(compgen -f -- "${words[1]}")
    elif [[ ${COMPREPLY[0]-} = *= ]]; then
        compopt -o nospace 2>/dev/null
    fi
    return 0
}
complete -o default -F _jobrun jobrun
